from tests.guides import run_guide


def test_evaluating_guide(tmp_path):
    printed = run_guide("evaluating.md", tmp_path)
    assert "Error in remaining life (simulated data)" in printed
    page = (tmp_path / "evaluation.html").read_text("utf-8")
    assert "Simulated data" in page
    assert 'alt="Predicted against true"' in page


def test_report_guide(tmp_path):
    assert "(Simulated data.)" in run_guide("report.md", tmp_path)
    assert "No model was given" in (tmp_path / "health.html").read_text("utf-8")
