"""Each sentence of an audit is true of the files beside it, whatever the candidates."""

import re

import pandas as pd
import pytest

import fairexplain as fx
from fairexplain.auditing.evidence import Sources, read_evidence
from fairexplain.commands.inputs import Grouping
from fairexplain.commands.provider_study import Fixing, study_providers
from fairexplain.commands.summary import provider_findings
from fairexplain.io.tables import Reading
from fairexplain.report.page import percent


@pytest.fixture(scope="module")
def data():
    return fx.synthetic(users=200, items=150, ratings=5000)


@pytest.fixture(scope="module")
def clicks(data):
    return data.ratings.frame()[["user", "item"]]


def studied(data, log, recs, test=None):
    grouping = Grouping(data.items)
    evidence = read_evidence(Sources(log, recs, test), grouping, Reading(), seed=0)
    return study_providers(evidence, grouping, Fixing(), Reading())


def test_the_fix_takes_no_credit_for_dropping_rated_items(data, clicks):
    test = clicks.sample(frac=0.2, random_state=0)
    train = clicks.drop(test.index)
    new = fx.recommend(train, n=40)[["user", "item", "score"]]
    with_rated = pd.concat([train.assign(score=new.score.max() + 1), new])
    *_, plain_fix = provider_findings(studied(data, train, new, test))[:3]
    _, filtering, fix = provider_findings(studied(data, train, with_rated, test))[:3]
    assert "already rated" in filtering
    # The two have different catalogues, so the re-ranker may round a few slots differently.
    plain_ndcg, ndcg = (re.search(r"NDCG.*?(0\.\d{4}) to (0\.\d{4})", text).groups() for text in (plain_fix, fix))
    assert ndcg[0] == plain_ndcg[0] and float(ndcg[1]) == pytest.approx(float(plain_ndcg[1]), abs=0.003)


def test_a_plain_top_ten_is_not_called_fixed(data, clicks):
    findings = provider_findings(studied(data, clicks, fx.recommend(clicks, n=10)))
    assert "nothing to swap in" in findings[1] and not any("The fix" in finding for finding in findings)


def test_your_own_lists_need_no_test_clicks(data, clicks):
    one_each = clicks.drop_duplicates("user")
    recs = fx.recommend(clicks, n=30)
    study = studied(data, one_each, recs)
    assert percent(fx.measure(recs, one_each, data.items).disparity["country"]) in provider_findings(study)[0]


def test_a_test_set_that_is_the_log_is_named_for_that(data, clicks):
    with pytest.raises(fx.InputError, match="Every row"):
        studied(data, clicks, None, test=clicks)
