"""How OpenHands words a command's output for the model. The log keeps the pieces apart."""

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_text


def shell_output(output: str, about: Json) -> str:
    lines = [as_text(about.get("prefix")) + output + as_text(about.get("suffix"))]
    if about.get("working_dir"):
        lines.append(f"[Current working directory: {about['working_dir']}]")
    if about.get("py_interpreter_path"):
        lines.append(f"[Python interpreter: {about['py_interpreter_path']}]")
    if about.get("exit_code") not in (None, -1):
        lines.append(f"[Command finished with exit code {about['exit_code']}]")
    return "\n".join(lines)
