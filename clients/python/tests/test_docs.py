import re
import signal
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs/python.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
FILES = {example.split("\n")[0].removeprefix("# "): example for example in EXAMPLES}


def test_every_example_runs(python, tmp_path, api):
    for file, text in FILES.items():
        (tmp_path / file).write_text(text)
    unrun = set(FILES) - {"events.py"}

    def start(file):
        unrun.discard(file)
        return python(file, cwd=tmp_path)

    assert start("produce.py").code() == 0
    cache = start("cache.py")
    readers = {
        start("consume.py"): "billing A-1",
        start("work.py"): "confirming A-1",
        start("consume_async.py"): "shipping A-1",
        start("threads.py"): "Message(event=Order(id='A-1', total=19.9)",
    }
    for reader, expected in readers.items():
        assert reader.line().startswith(expected)
        reader.popen.send_signal(signal.SIGTERM)
    assert [reader.code() for reader in readers] == [0, 0, 0, 0]
    assert (cache.line(), cache.code()) == ("{'2': 'Globex'}", 0)

    assert start("produce_many.py").code() == 0
    query = {"owning_application": "billing"}
    (billing,) = api.get("/subscriptions", params=query).json()["items"]
    (stats,) = api.get(f"/subscriptions/{billing['id']}/stats").json()["items"]
    assert sum(it["unconsumed_events"] for it in stats["partitions"]) == 1000
    assert not unrun


def test_a_producer_or_consumer_is_at_most_ten_lines():
    for file in [
        "produce.py",
        "produce_many.py",
        "consume.py",
        "work.py",
        "consume_async.py",
    ]:
        assert len([line for line in FILES[file].splitlines()[1:] if line]) <= 10, file
