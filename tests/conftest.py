import os

import pandas as pd
import pytest
from hypothesis import settings
from typer.testing import CliRunner

import fairexplain as fx
from fairexplain.cli import app

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=120)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real") and not os.environ.get("FAIREXPLAIN_DATA"):
        pytest.skip("FAIREXPLAIN_DATA is not set")


@pytest.fixture(scope="session")
def small():
    return fx.synthetic(users=120, items=80, ratings=3000)


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def files(small, tmp_path, monkeypatch):
    "The small catalogue as ratings.csv, groups.csv and recs.csv, in the working folder."
    from fairexplain.models.rankers import item_knn

    monkeypatch.chdir(tmp_path)
    small.ratings.frame().to_csv("ratings.csv", index=False)
    small.items.to_csv("groups.csv", index=False)
    item_knn(small.ratings, 40).frame().to_csv("recs.csv", index=False)
    return ["--ratings", "ratings.csv", "--groups", "groups.csv", "--levels", "continent,country"]


@pytest.fixture
def run():
    "Runs a command. The lines on what it read are moved from its standard error to `read`."

    def running(*words):
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        lines = result.stderr_bytes.splitlines(keepends=True)
        result.read = [line.decode().strip() for line in lines if line.startswith(b"Read ")]
        result.stderr_bytes = b"".join(line for line in lines if not line.startswith(b"Read "))
        return result

    return running


@pytest.fixture
def two_countries():
    ratings = pd.DataFrame({"user": [1, 2], "item": ["fra", "ita"], "rating": [4, 5]})
    return {"ratings": ratings, "groups": pd.DataFrame({"item": ["fra", "ita"], "country": ["France", "Italy"]})}
