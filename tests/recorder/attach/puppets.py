"""Live processes that move only when a test tells them to, and the commands that attach to them."""

import json
import textwrap

import context_time_machine as tm
from tests.support.records import TIMEMACHINE, timemachine

ON_STANDBY = [*TIMEMACHINE, "record", "--standby"]

# Runs the code that it is sent, and prints the value of a last expression. It polls, since a main
# thread that sleeps in a read runs no `sys.remote_exec` script.
PUPPET = """
    import ast, json, os, select, sys, threading

    def ask(text="Hi", **more):
        import openai
        messages = [{"role": "user", "content": text}]
        return openai.OpenAI().chat.completions.create(model="m", messages=messages, **more)

    def say(text="Hi"):
        return ask(text).choices[0].message.content

    def obey():
        while True:
            while not select.select([sys.stdin], [], [], 0.01)[0]:
                pass
            if not (line := sys.stdin.readline()):
                return
            code = ast.parse(json.loads(line))
            last = code.body.pop().value if isinstance(code.body[-1], ast.Expr) else None
            exec(compile(code, "sent", "exec"), globals())
            print(json.dumps(last and eval(ast.unparse(last), globals()), default=str), flush=True)

    obey()
"""


class Puppet:
    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def begin(self, source):
        print(json.dumps(textwrap.dedent(source)), file=self.process.stdin, flush=True)

    def result(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def do(self, source):
        self.begin(source)
        return self.result()

    def ends_unharmed(self):
        """It still obeys, exits well, and has printed nothing that it was not asked to."""
        assert self.do("1 + 1") == 2
        output, errors = self.process.communicate(timeout=60)
        return (self.process.returncode, output, without_standby_notice(errors)) == (0, "", "")


def without_standby_notice(errors):
    return "".join(line for line in errors.splitlines(keepends=True) if " is on standby; " not in line)


def attach(process, *flags, **options):
    """The record's id."""
    result = timemachine("record", process.pid, *flags, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def stop(process, **options):
    """What the command said."""
    result = timemachine("record", process.pid, "--stop", **options)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return result.stderr


def refusal(*arguments, **options):
    result = timemachine("record", *arguments, **options)
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    (line,) = result.stderr.splitlines()
    return line


def prompts(record, **options):
    session = tm.load(record, **options)
    assert session.metadata["gaps"] == 0
    return [turn.messages[-1].content for turn in session.turns]
