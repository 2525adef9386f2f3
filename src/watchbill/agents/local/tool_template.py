"""Tool calls for a ChatML model whose own chat template has none.

llama.cpp learns from a template how a model writes its calls, and parses them accordingly. The
model learns it from a worked example: given only a rule, a small one copies the rule out.
"""

_USES_TOOLS = "tools or messages | selectattr('role', 'equalto', 'tool') | list"
_WITH_TOOLS = r"""
{{- '<|im_start|>system\n' }}
{%- if messages[0].role == 'system' %}{{ messages[0].content + '\n\n' }}{% endif %}
{{- 'You have these tools:\n<tools>\n' }}
{%- for tool in tools or [] %}{{ tool.function | tojson }}{{ '\n' }}{% endfor %}
{{- '</tools>\nUse them to do the task, then say what you did in one plain sentence.<|im_end|>\n' }}
{{- '<|im_start|>user\nAn example: use set_alarm to wake me at seven.<|im_end|>\n' }}
{{- '<|im_start|>assistant\n' }}
{{- '<tool_call>{"name": "set_alarm", "arguments": {"time": "07:00"}}</tool_call><|im_end|>\n' }}
{{- '<|im_start|>user\nResult: ok<|im_end|>\n' }}
{{- '<|im_start|>assistant\nI set the alarm for seven.<|im_end|>\n' }}
{%- for message in messages %}
  {%- if message.role == 'tool' %}
    {{- '<|im_start|>user\nResult: ' + message.content + '<|im_end|>\n' }}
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
