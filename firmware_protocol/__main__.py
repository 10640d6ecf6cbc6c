"""`python -m firmware_protocol`, in the project's folder, rewrites the generated files."""

from pathlib import Path

from firmware_protocol.c_header import c_header
from firmware_protocol.golden import golden_json
from firmware_protocol.page import protocol_page

GENERATED = {
    "docs/protocol.md": protocol_page,
    "firmware_protocol/propbench_box.h": c_header,
    "firmware_protocol/golden_frames.json": golden_json,
}

if __name__ == "__main__":
    for name, generate in GENERATED.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(generate(), encoding="utf-8")
        print(name)
