import pkgutil
import subprocess
import sys

from context_time_machine.importers import formats


def test_every_format_has_its_line_and_no_two_share_a_name():
    modules = {module.name for module in pkgutil.iter_modules(formats.__path__)}
    # It is a kind of raw conversation, and is stored as one.
    assert modules - {"mini_swe_agent"} == formats.BUILT_IN.keys()
    for format in formats.BUILT_IN.values():
        assert callable(format.importer().recognises) and callable(format.importer().read)
        for name in (format.name, *format.other_names):
            assert formats.format_named(name.upper().replace("_", "-")) is format


def test_opening_a_record_loads_no_format():
    program = "import sys, context_time_machine as tm; tm.load; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "session.loader" in loaded and "importers.formats" not in loaded
