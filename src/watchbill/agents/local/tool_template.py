"""Tool calls for a ChatML model whose own chat template has none.

llama.cpp learns from a template how a model writes its calls, and parses them accordingly.
"""

_USES_TOOLS = "tools or messages | selectattr('role', 'equalto', 'tool') | list"
_WITH_TOOLS = r"""
{{- '<|im_start|>system\n' }}
{%- if messages[0].role == 'system' %}{{ messages[0].content + '\n\n' }}{% endif %}
{{- 'You have these tools:\n<tools>\n' }}
{%- for tool in tools or [] %}{{ tool.function | tojson }}{{ '\n' }}{% endfor %}
{{- '</tools>\nTo use one, write:\n' }}
{{- '<tool_call>{"name": "TOOL", "arguments": {"KEY": "VALUE"}}</tool_call>\n' }}
{{- 'When the task is done, say so in one plain sentence.<|im_end|>\n' }}
{%- for message in messages %}
  {%- if message.role == 'tool' %}
    {{- '<|im_start|>user\n<tool_response>' + message.content + '</tool_response><|im_end|>\n' }}
  {%- elif message.role != 'system' or not loop.first %}
    {{- '<|im_start|>' + message.role + '\n' + (message.content or '') }}
    {%- for call in message.tool_calls or [] %}
      {{- '<tool_call>{"name": "' + call.function.name + '", "arguments": ' }}
      {%- set given = call.function.arguments %}
      {{- given if given is string else given | tojson }}
      {{- '}</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""


def with_tools(own: str) -> str:
    """A conversation without tools is written exactly as the model's own template has it."""
    if "tools" in own or "<|im_start|>" not in own:
        return own
    return f"{{% if {_USES_TOOLS} %}}{_WITH_TOOLS}{{% else %}}{own}{{% endif %}}"
