"""The `code-interpreter-v1` template, through E2B's SDK for it."""

import base64
import subprocess
import sys

import pytest
from e2b import TimeoutException
from e2b_code_interpreter import Sandbox

from support import CHECKOUT, sdk
from support.http import request
from support.mcp_client import connect
from support.waiting import eventually, patience

pytestmark = pytest.mark.heavy

PNG = b"\x89PNG"
PRINT_VARIABLES = {
    "python": "import os; print(os.getenv('KEPT'), os.getenv('ONCE', 'unset'))",
    "javascript": "console.log(process.env.KEPT, process.env.ONCE ?? 'unset')",
    "bash": 'sh -c \'echo "$KEPT" "${ONCE-unset}"\'',
}


@pytest.fixture(scope="module")
def interpreter(server):
    server.prepare("code-interpreter-v1")
    options = {"timeout": patience(1800), "request_timeout": patience(600)}
    with Sandbox.create(envs={"KEPT": "it's kept"}, **options) as sandbox:
        yield sandbox


def run(sandbox, code, language=None, **options):
    return sandbox.run_code(code, language=language, **{"timeout": patience(120)} | options)


def printed(sandbox, code, language=None, **options):
    execution = run(sandbox, code, language, **options)
    assert execution.error is None
    return "".join(execution.logs.stdout)


def test_python_starts_warm_and_keeps_its_variables(interpreter):
    loaded = "import sys; {'numpy', 'pandas', 'matplotlib.pyplot'} <= set(sys.modules)"
    first = run(interpreter, f"kept = 'a\\nb'; {loaded}")
    second = run(interpreter, "kept")
    assert (first.text, second.text) == ("True", "a\nb")
    assert second.execution_count == first.execution_count + 1
    assert printed(interpreter, "!id -un; pwd").split() == ["user", "/home/user"]


@pytest.mark.parametrize(
    ("language", "code", "name", "value"),
    [
        ("python", "import sys; print(1); print(2, file=sys.stderr); {}['k']", "KeyError", "'k'"),
        ("js", "console.log(1); console.error(2); throw new RangeError('k')", "RangeError", "k"),
        ("bash", "echo 1; echo 2 >&2; (exit 3)", "ExitStatus", "3"),
    ],
)
def test_output_and_errors_are_told_apart(interpreter, language, code, name, value):
    execution = run(interpreter, code, language)
    assert ("".join(execution.logs.stdout), "".join(execution.logs.stderr)) == ("1\n", "2\n")
    assert (execution.error.name, execution.error.value) == (name, value)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os\nprint('on')\nwhile not os.path.exists('python'): pass"),
        ("js", "console.log('on'); while (!require('fs').existsSync('js'));"),
        ("bash", "echo on; until [[ -e bash ]]; do sleep 0.1; done"),
    ],
)
def test_output_arrives_while_a_cell_runs(interpreter, language, code):
    def release(_):
        interpreter.files.write(language, "")

    assert printed(interpreter, code, language, on_stdout=release) == "on\n"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "for i in range(3000): print(i, 'é\\u2028')"),
        ("js", "for (let i = 0; i < 3000; i++) console.log(`${i} é\\u2028`)"),
        ("bash", "seq -f '%g é\u2028' 0 2999"),
    ],
)
def test_no_output_is_lost(interpreter, language, code):
    assert printed(interpreter, code, language) == "".join(f"{i} é\u2028\n" for i in range(3000))


@pytest.mark.parametrize("language", PRINT_VARIABLES)
def test_an_executions_variables_cover_the_sandboxs_for_that_execution(interpreter, language):
    code = PRINT_VARIABLES[language]
    envs = {"KEPT": "covered", "ONCE": "$a 'b'\nc"}
    assert printed(interpreter, code, language, envs=envs) == "covered $a 'b'\nc\n"
    assert printed(interpreter, code, language) == "it's kept unset\n"


def test_tables_charts_images_and_json_are_results(interpreter):
    code = """
        import matplotlib.pyplot as plt, pandas as pd, PIL.Image
        display(pd.DataFrame({"n": [0.1 + 0.2, None], "day": pd.to_datetime(["2024-02-29", None])}))
        plt.bar(["a", "b"], [3, 4]); plt.title("Sales"); plt.show()
        PIL.Image.new("RGB", (4, 4)).save("square.png")
        {"list": [1, float("nan")]}
    """
    table, figure, image, main = run(interpreter, code).results
    assert table.data == {"n": [0.1 + 0.2, None], "day": ["2024-02-29T00:00:00.000", None]}
    assert figure.chart.title == "Sales"
    assert [(bar.label, bar.value) for bar in figure.chart.elements] == [("a", 3), ("b", 4)]
    assert [base64.b64decode(each.png)[:4] for each in (figure, image)] == [PNG, PNG]
    assert (main.is_main_result, main.json) == (True, {"list": [1, None]})


def test_javascript_imports_awaits_and_declares_again(interpreter):
    interpreter.files.write("twice.mjs", "export default (n) => 2 * n")
    code = "import twice from './twice.mjs'\nimport { sep } from 'path'\nconst n = await twice(2)"
    for _ in range(2):
        assert run(interpreter, code, "js").error is None
    assert run(interpreter, "Promise.resolve(sep + twice(n))", "js").text == "/8"


def test_typescript_keeps_its_declarations(interpreter):
    run(interpreter, "export enum Size { Big = 7 }\nconst id = <T,>(x: T): T => x", "ts")
    assert run(interpreter, "({ size: id<Size>(Size.Big) })", "ts").results[0].json == {"size": 7}


def test_bash_keeps_its_state_and_outlives_exit(interpreter):
    run(interpreter, "cd /tmp; greet() { cat <<END\n\thi $1!\nEND\n}", "bash")
    assert printed(interpreter, "greet $PWD", "bash") == "\thi /tmp!\n"
    assert run(interpreter, "exit 4", "bash").error.value == "4"
    assert printed(interpreter, "echo $PWD $KEPT", "bash") == "/home/user it's kept\n"


@pytest.mark.parametrize(
    ("language", "forever", "check", "mark"),
    [
        ("python", "mark = 1\nwhile True: pass", "print(mark)", 1),
        ("python", "import asyncio; mark = 2; await asyncio.sleep(1000)", "print(mark)", 2),
        ("js", "var mark = 3; for (;;);", "console.log(mark)", 3),
        ("js", "var mark = 4; await new Promise(() => {})", "console.log(mark)", 4),
        ("bash", "mark=5; sleep 1000; mark=6", "echo $mark", 5),
    ],
)
def test_a_client_that_leaves_interrupts_its_cell(interpreter, language, forever, check, mark):
    # On a busy host it may leave before the cell has begun.
    def leave_and_look():
        with pytest.raises(TimeoutException):
            run(interpreter, forever, language, timeout=patience(2))
        assert printed(interpreter, check, language) == f"{mark}\n"

    eventually(leave_and_look, seconds=30)


def test_a_context_stands_alone_and_outlives_its_kernel(interpreter):
    context = interpreter.create_code_context("/tmp", "javascript")

    def value(code):
        return run(interpreter, code, context=context).text

    assert value("var own = 1; process.cwd()") == "/tmp"
    assert run(interpreter, "typeof own", "js").text == "undefined"
    death = run(interpreter, "process.exit(5)", context=context).error
    assert death.name == "KernelDied"
    assert "status 5" in death.value
    assert value("const was = typeof own; globalThis.own = 2; was") == "undefined"
    interpreter.restart_code_context(context)
    assert value("typeof own") == "undefined"
    assert context.id in [each.id for each in interpreter.list_code_contexts()]
    interpreter.remove_code_context(context)
    assert context.id not in [each.id for each in interpreter.list_code_contexts()]


@pytest.mark.parametrize(
    ("path", "body", "status", "reason"),
    [
        ("/execute", b"{", 400, "not JSON"),
        ("/execute", {}, 400, "code is missing"),
        ("/execute", {"code": "1", "language": "r"}, 400, "no kernel for 'r'"),
        ("/execute", {"code": "1", "language": "js", "context_id": "x"}, 400, "not both"),
        ("/execute", {"code": "1", "env_vars": {"A=": "b"}}, 400, "'A=' is not valid"),
        ("/execute", {"code": "1", "context_id": "x"}, 404, "no context 'x'"),
        ("/contexts", {"cwd": "/nowhere"}, 400, "not a folder"),
    ],
)
def test_a_bad_request_is_told_why(server, interpreter, path, body, status, reason):
    target = {"E2b-Sandbox-Id": interpreter.sandbox_id, "E2b-Sandbox-Port": "49999"}
    reply = request("POST", server.url + path, body, target)
    assert reason in reply.expect(status).body.decode()


def test_a_fork_has_the_variables_but_not_the_random_numbers(interpreter):
    draws = {
        "python": "print(random.random(), numpy.random.rand(), ssl.RAND_bytes(8).hex())",
        "js": "console.log(Math.random(), crypto.randomUUID(), randomBytes(8).toString('hex'))",
        "bash": "echo $RANDOM-$RANDOM-$RANDOM",
    }

    def draw(sandbox):
        return [word for each in draws for word in printed(sandbox, draws[each], each).split()]

    run(interpreter, "import numpy, os, random, ssl")
    run(interpreter, "import { randomBytes } from 'crypto'", "js")
    draw(interpreter)
    (fork,) = interpreter.fork(timeout=patience(600), request_timeout=patience(300))
    with fork:
        assert run(fork, "os.environ['E2B_SANDBOX_ID']").text == fork.sandbox_id
        assert len({*draw(interpreter), *draw(fork)}) == 2 * 7


def test_the_service_comes_back_and_leaves_no_kernel_behind(interpreter):
    kernel, service = printed(interpreter, "import os; print(os.getpid(), os.getppid())").split()
    sdk.run(interpreter, f"kill -9 {service}")
    listening = "until curl -s localhost:49999/health; do sleep 1; done"
    sdk.run(interpreter, listening, timeout=patience(120))
    assert not sdk.is_alive(interpreter, kernel)
    assert run(interpreter, "1 + 1", "js").text == "2"
    # It would spend a minute on warming up.
    interpreter.kill()


def test_the_example_turns_a_csv_into_a_chart(server, tmp_path):
    server.prepare("code-interpreter-v1")
    (tmp_path / "sales.csv").write_text("city,sold\nOslo,2\nLima,4.5\nOslo,5\n")
    example = [sys.executable, CHECKOUT / "examples/csv_to_chart.py"]
    output = subprocess.check_output(
        [*example, "sales.csv", "city", "sold", "chart.png"], cwd=tmp_path, timeout=patience(600)
    )
    assert output == b"Oslo: 7\nLima: 4.5\n"
    assert (tmp_path / "chart.png").read_bytes().startswith(PNG)


def test_a_models_code_runs_in_the_kernel(server, interpreter):
    with connect(server, template="code-interpreter-v1") as model:
        cell = {"sandbox": model.create(), "timeout": 600}
        model.result("run_code", **cell, code="x = 6")
        assert model.text("run_code", **cell, code="print('is'); x * 7").split()[1:3] == [
            "is",
            "42",
        ]
        assert "KeyError" in model.refusal("run_code", **cell, code="{}['k']")
        endless = {"code": "while True: pass", "timeout": 1}
        assert "interrupted" in model.refusal("run_code", **cell | endless)

        plot = "import matplotlib.pyplot as plt; plt.plot([1, x]); plt.show()"
        _, image = model.result("run_code", **cell, code=plot).content
        assert base64.b64decode(image.data).startswith(PNG)
