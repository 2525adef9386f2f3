"""What a client sent, read the same way in each protocol."""


def asked_in(prompt):
    """A prompt without its closing note on the date and the run."""
    return prompt.rsplit("\n\n[It is ", 1)[0]


class Request(dict):
    """A request's JSON body, with its path and its headers (whose names ignore case)."""

    def __init__(self, body, path, headers, port=None):
        super().__init__(body)
        self.path = path
        self.headers = headers
        self.port = port
        """The client's, which tells its connections apart."""

    @property
    def text(self):
        """All the text that the model was shown, instructions included."""
        contents = [self.get("system") or self.get("instructions")]
        contents += [each.get("content") or each.get("output") for each in self.history]
        return "\n".join(filter(None, map(_text_of, contents)))

    @property
    def prompt(self):
        """The first user message."""
        return next(_text_of(m["content"]) for m in self.history if m.get("role") == "user")

    @property
    def tools(self):
        """Each declared tool by name. One in a namespace is named `NAMESPACE__TOOL`."""
        declared = [tool for each in (self, *self.history) for tool in each.get("tools", [])]
        tools = {}
        for tool in declared:
            if tool.get("type") != "namespace":
                tools[tool.get("function", tool).get("name", tool.get("type"))] = tool
                continue
            prefix = "" if tool["name"] == "functions" else f"{tool['name']}__"
            for member in tool["tools"]:
                tools[prefix + member["name"]] = {**member, "namespace": tool["name"]}
        return tools

    @property
    def tool_names(self):
        return list(self.tools)

    @property
    def output_limit(self):
        keys = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return next((self[key] for key in keys if key in self), None)

    @property
    def tool_results(self):
        results = []
        for message in self.history:
            content = message.get("content")
            if message.get("type") in ("function_call_output", "custom_tool_call_output"):
                results.append(_text_of(message["output"]))
            elif message.get("role") == "tool":
                results.append(_text_of(content))
            elif isinstance(content, list):
                results += [_text_of([each]) for each in content if each["type"] == "tool_result"]
        return results

    @property
    def history(self):
        return self.get("messages") or self["input"]


def _text_of(content):
    if isinstance(content, list):
        return "\n".join(each.get("text") or _text_of(each.get("content")) for each in content)
    return content or ""
