"""The hardware benchmark's own logic, on the stand-in. No figure here is a measurement."""

from benchmarks.hardware.__main__ import main
from tests.stand_in import NAME


def test_the_report_names_its_device_and_sets_the_speedups_side_by_side(stand_in, tmp_path):
    few = [
        "--workloads",
        "masked_dither",
        "--cases",
        "popc",
        "--waves",
        "1",
        "--kernels",
        "1",
        "--steps",
        "IMAD",
    ]
    assert (
        main(
            [
                "workloads",
                "fuzzer",
                "stalls",
                "arithmetic",
                *few,
                "--jobs",
                "1",
                "--out",
                str(tmp_path),
            ]
        )
        == 0
    )
    report = (tmp_path / "report.md").read_text()
    assert NAME in report.splitlines()[0]
    assert "within 15% on 1 of 1 patched workloads" in report
    assert "| instrumented, with its whole profile | 1 |" in report
    assert "| IMAD | IMAD | 4 | 4 | 4 |" in report


def test_a_mismatch_fails_it_and_leaves_the_case(stand_in, tmp_path):
    stand_in(quirk="differ")
    assert main(["fuzzer", "--kernels", "2", "--jobs", "1", "--out", str(tmp_path)]) == 1
    assert "**FAILED** seed" in (tmp_path / "report.md").read_text()
    assert list(tmp_path.glob("seed_*.cu"))
