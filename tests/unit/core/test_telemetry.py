import json
import subprocess
import sys

PROGRAM = """
import asyncio
from podwake import settings, telemetry

telemetry.configure(settings.Settings(log_format="json"))
context = {"message": "Fatal error on SSL protocol", "exception": OSError("secret"), "transport": 1}
asyncio.new_event_loop().call_exception_handler(context)
"""


def test_a_librarys_traceback_becomes_one_line_without_the_errors_text():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    line = json.loads(done.stderr)
    assert (line["event"], line["library"]) == ("Fatal error on SSL protocol", "asyncio")
    assert line["error"].startswith("OSError") and "secret" not in done.stderr
