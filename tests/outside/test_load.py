"""Under loads of legal requests, the release binary stays below 512 MiB and goes on answering others."""

import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import get, wait_until

MIB = 1 << 20
EXECUTE = "TerminalService/Execute"
CHECK = "TerminalService/Check"
# Each byte of this takes six in JSON.
TWELVE_MIB_AS_JSON = "head -c 1048576 /dev/zero; head -c 1048576 /dev/zero >&2"
LONGEST_LINE = "a;" * (MIB - 1)


def peak_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) >> 10


def metric(server, name):
    lines = get(f"http://{server.address}/metrics").splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"terminald_{name} "))


def send(server, path, body):
    """Sends a request, and returns the connection with the answer unread."""
    connection = http.client.HTTPConnection(server.address, timeout=300)
    connection.connect()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    headers = {
        "authorization": f"Bearer {server.token()}",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
    }
    connection.request("POST", path if path.startswith("/") else f"/terminal.v1.{path}", body, headers)
    return connection


def answer(connection):
    try:
        return json.load(connection.getresponse())
    finally:
        connection.close()


def reason(error):
    return next(detail["debug"]["reason"] for detail in error["details"] if "debug" in detail)


@pytest.fixture
def server(serve):
    server = serve("--log-level", "error")
    yield server
    print(f"peak: {peak_mib(server)} MiB")
    assert peak_mib(server) < 512
    assert server.call(EXECUTE, {"command": "echo alive"})["stdout"] == "alive\n"


def test_queued_calls_with_the_largest_input_run_or_are_refused(server):
    gate = "until [ -e go ]; do sleep 0.2; done"
    busy = [send(server, EXECUTE, json.dumps({"command": gate})) for _ in range(32)]
    wait_until(lambda: metric(server, "workers_busy") == 32)
    body = json.dumps({"command": "wc -c", "stdin": "x" * (31 * MIB)}).encode()
    with ThreadPoolExecutor(16) as pool:
        calls = list(pool.map(lambda _: send(server, EXECUTE, body), range(110)))
    assert server.call(CHECK, {"command": "ls"})["allowed"]

    (server.workspace / "go").touch()
    outcomes = {result.get("stdout") or reason(result) for result in map(answer, calls)}
    assert outcomes == {f"{31 * MIB}\n", "MEMORY_FULL"}
    assert all(answer(call)["success"] for call in busy)


def test_unread_answers_hold_up_nobody_and_are_whole_when_they_are_read(server):
    calls = [send(server, EXECUTE, json.dumps({"command": TWELVE_MIB_AS_JSON})) for _ in range(120)]
    wait_until(lambda: metric(server, 'commands_total{outcome="exited"}') == 120, seconds=200)
    assert server.call(EXECUTE, {"command": "seq 100000"})["stdout"].endswith("\n100000\n")
    for result in map(answer, calls):
        assert result["stdout"] == result["stderr"] == "\0" * MIB


def test_peers_that_never_read_are_closed_once_they_exhaust_memory_and_disk(server):
    calls = [send(server, EXECUTE, json.dumps({"command": TWELVE_MIB_AS_JSON})) for _ in range(200)]
    wait_until(lambda: metric(server, "buffered_bytes") > metric(server, "buffered_bytes_limit"), seconds=200)
    assert reason(server.call(EXECUTE, {"command": "true"})) == "MEMORY_FULL"
    # That lasts until the peers have not read for 30 seconds.
    wait_until(lambda: server.call(EXECUTE, {"command": "true"}).get("success"), seconds=200)
    wait_until(lambda: metric(server, "workers_busy") == 0, seconds=200)
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        for call in calls:
            answer(call)


def test_peers_that_never_read_do_not_keep_large_requests_out_for_good(server):
    unread = []
    # One at a time, so that exactly these five fit the half of the budget that replies may take.
    for _ in range(5):
        unread.append(send(server, EXECUTE, json.dumps({"command": TWELVE_MIB_AS_JSON})))
        wait_until(lambda: metric(server, "buffered_bytes") > len(unread) * 12 * MIB)
    assert server.call("JobService/StartJob", {"command": "sleep 600", "stdin": "x" * (20 * MIB)})["jobId"]
    large = {"command": "wc -c", "stdin": "x" * (31 * MIB)}
    assert reason(server.call(EXECUTE, large)) == "MEMORY_FULL"
    assert server.call(EXECUTE, {"command": "true"})["success"]
    wait_until(lambda: server.call(EXECUTE, large).get("success"), seconds=200)
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        for call in unread:
            answer(call)


def test_many_readers_of_one_result_or_one_job_share_its_memory(server):
    repeat = json.dumps({"command": TWELVE_MIB_AS_JSON, "requestId": "one"})
    job = server.call("JobService/StartJob", {"command": f"sleep 2; {TWELVE_MIB_AS_JSON}"})
    read = json.dumps(job | {"waitSeconds": 60})
    calls = [send(server, path, body) for path, body in [(EXECUTE, repeat), ("JobService/ReadJob", read)] * 60]
    assert all(result["stdout"] for result in map(answer, calls))


def test_small_work_goes_ahead_of_the_longest_lines(server):
    finished = []

    def check(command):
        assert server.call(CHECK, {"command": command})["allowed"]
        finished.append(len(command))

    long_checks = [threading.Thread(target=check, args=[LONGEST_LINE]) for _ in range(24)]
    for thread in long_checks:
        thread.start()
    wait_until(lambda: finished, seconds=200)
    here_document = "cat > file <<'END'\n" + "some text\n" * 1000 + "END"
    check(here_document)
    for thread in long_checks:
        thread.join()
    assert len(finished) == 25
    assert finished.index(len(here_document)) < 12


@pytest.mark.parametrize("path", [EXECUTE, "/mcp"])
def test_json_of_tiny_values_is_refused(server, path):
    objects = '{"argv": [' + '{"a":1},' * (31 * MIB // 8) + "{}]}"
    names = json.dumps({"command": "true", "env": {f"V{number}": "" for number in range(500_000)}})
    for body in [objects, names] * 2:
        assert "more than the limit" in answer(send(server, path, body))["message"]


def test_every_kind_of_load_at_once(server):
    tool_call = {"name": "ExecuteCommand", "arguments": {"command": "wc -c", "stdin": "x\n" * (10 * MIB)}}
    requests = [
        (CHECK, {"command": LONGEST_LINE}),
        (CHECK, {"command": "sh; " + LONGEST_LINE[4:], "stdin": LONGEST_LINE}),
        (CHECK, {"command": "sh", "stdin": "a;" * (15 * MIB)}),
        (EXECUTE, {"command": "wc -c", "stdin": "x" * (31 * MIB)}),
        (EXECUTE, {"command": TWELVE_MIB_AS_JSON}),
        ("TerminalService/CallTool", tool_call | {"arguments": json.dumps(tool_call["arguments"])}),
        ("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool_call}),
    ]
    bodies = [(path, json.dumps(body).encode()) for path, body in requests]
    stored = [(EXECUTE, json.dumps({"command": TWELVE_MIB_AS_JSON, "requestId": str(id)})) for id in range(40)]

    def status(request):
        connection = send(server, *request)
        response = connection.getresponse()
        response.read()
        connection.close()
        return response.status

    with ThreadPoolExecutor(24) as pool:
        statuses = list(pool.map(status, stored + bodies * 12))
    assert 200 in statuses and max(statuses) < 500
