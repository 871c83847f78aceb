import pytest

from tests.evaluators.report.invented import invented


@pytest.fixture
def invent(tmp_path, monkeypatch):
    monkeypatch.setattr("tracemark.evaluators.results.files._code_state", dict)
    folders = (tmp_path / "runs" / str(number) for number in range(99))
    return lambda *given, **more: invented(next(folders), *given, **more)
