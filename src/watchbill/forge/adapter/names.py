"""What a workflow is called in each place, given its id."""


def command_name(workflow_id: str) -> str:
    """Prefixed, so that no workflow can take the place of another program."""
    return f"wb-{workflow_id}"


def tool_name(workflow_id: str) -> str:
    return workflow_id.replace("-", "_")


def module_name(workflow_id: str) -> str:
    return f"watchbill_workflow_{tool_name(workflow_id)}"
