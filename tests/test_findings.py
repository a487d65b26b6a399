"""The report's sentences, on the made-up bookshop with one thing changed at a time."""

import re

import pytest

from fairexplain.findings.advice import advised
from fairexplain.findings.example import COUNTRIES, MEASURES, OPTIONS, READERS, about, bookshop, group
from fairexplain.findings.facts import Culprit, Ruling, Tracing
from fairexplain.findings.findings import answers
from fairexplain.findings.first_screen import first_screen
from fairexplain.findings.page import page
from fairexplain.findings.verdict import concerns

TO_TARGETS, BY_POSITION, REPAIR, NOTHING = OPTIONS


def changed(fact, **changes):
    return fact.model_copy(update=changes)


def fair_shop(**changes):
    countries = changed(COUNTRIES, short=0, cleared=1, under=[group("Peru", 0.2, 0.1, 0.1, 0.095)])
    measures = MEASURES | {"tail": about(0.19), "disparity.country": about(0.01, 0.005, chance=0.012)}
    tail = group("tail", 0.7, 0.2, 0.2, 0.19)
    return bookshop(**{"levels": [countries], "measures": measures, "tail": tail} | changes)


def tiny_shop():
    return bookshop(audited=changed(bookshop().audited, users=12, tested=12), attribution=None)


def unclear_shop():
    return fair_shop(measures=fair_shop().measures | {"tail": about(0.15, 0.03)})


def headlines(facts):
    return [answer.headline for answer in answers(facts)]


def at_most(measure, limit, found):
    rule = f"{measure}<={limit}"
    return Ruling(rule=rule, measure=measure, comparison="<=", limit=limit, found=found, passed=found <= limit)


def test_an_unfair_shop():
    assert headlines(bookshop()) == [
        "Yes, to some providers (by country) and to less popular items.",
        "To Peru, and to the tail.",
        "The share of Peru falls most between the interactions (10.0%) and users' top 100 candidates (4.0%).",
        "Re-rank to the targets.",
    ]


def test_a_fair_shop():
    assert headlines(fair_shop()) == [
        "No, not to anyone who was checked.",
        "Nobody can be shown to get too little.",
        "There is no unfairness to explain.",
        "Nothing.",
    ]


def test_a_tiny_shop_gets_no_verdict_however_bad_its_figures():
    assert headlines(tiny_shop()) == [
        "Cannot tell: 12 lists cannot tell unfairness from luck.",
        "Nobody can be shown to get too little.",
        "There are too few users to say.",
        "Audit the lists of more users first.",
    ]


def test_an_inconclusive_shop_is_neither_accused_nor_cleared():
    verdict, losers, _, advice = headlines(unclear_shop())
    assert verdict == "Cannot tell. It is too close to call whether they are fair to less popular items."
    assert losers.startswith("Nobody") and advice == "Nothing yet."


@pytest.mark.parametrize(("tail", "grade"), [(0.149, "unfair"), (0.151, "cannot tell"), (0.171, "fair")])
def test_the_tails_grade_turns_at_four_fifths_of_its_due(tail, grade):
    shop = bookshop(measures=MEASURES | {"tail": about(tail, 0.01)})
    assert {concern.measure: concern.grade for concern in concerns(shop)}["tail"] == grade


def test_a_gap_by_activity_is_never_graded():
    measures = fair_shop().measures | {"gap.plan": about(0.25)}
    assert headlines(fair_shop(measures=measures))[0] == "Yes, to some users (by plan)."
    by_activity = fair_shop(measures=measures, audiences=[changed(READERS, by_activity=True)])
    assert headlines(by_activity)[0].startswith("No,")


def test_a_broken_rule_is_the_verdict_even_of_a_fair_shop():
    verdict = answers(fair_shop(rules=[at_most("disparity.country", 0.005, 0.01), at_most("gini", 0.9, 0.5)]))[0]
    assert verdict.headline == "The lists break 1 of your 2 rules."
    assert verdict.sentences[0] == "Disparity by country must be at most 0.50%, and is 1.0%."


def test_a_narrow_miss_does_not_read_as_a_tie():
    verdict = answers(bookshop(rules=[at_most("disparity.country", 0.2, 0.20004)]))[0]
    assert "at most 20.0%, and is 20.004%" in str(verdict)


def test_groups_that_are_short_at_one_level_are_named_when_the_other_is_in_focus():
    continents = changed(COUNTRIES, name="continent")
    rule = at_most("disparity.country", 0.005, 0.01)
    measures = fair_shop().measures | {"disparity.continent": about(0.2)}
    shop = fair_shop(levels=[continents, *fair_shop().levels], measures=measures, rules=[rule])
    assert headlines(shop)[1] == "To Peru."


def test_an_option_that_does_harm_is_not_advised_and_gets_no_command():
    harmful = changed(REPAIR, measures=NOTHING.measures | {"disparity.country": 0.25}, command="fairexplain repair")
    shop = bookshop(options=[harmful, NOTHING])
    assert advised(shop) is None and "fairexplain repair" not in page(shop)


def test_of_two_cures_the_cheaper_is_advised():
    cheap = changed(BY_POSITION, measures=BY_POSITION.measures | {"ndcg": 0.299})
    assert advised(bookshop(options=[TO_TARGETS, cheap, NOTHING])) == cheap


def test_without_a_segment_the_items_are_named():
    culprit = Culprit(name="A title " + "long " * 30, interactions=0.01, lists=0.05)
    why = str(answers(bookshop(attribution=Tracing(measure="tail", model="EASE", items=[culprit])))[2])
    assert "stands out" in why and re.search("“A title .*…”.$", why)


@pytest.mark.parametrize("shop", [bookshop, fair_shop, tiny_shop, unclear_shop])
def test_the_first_screen_has_no_jargon(shop):
    screen = first_screen(shop()).markup
    words = re.sub("<[^>]*>", " ", str(screen))
    assert "What should we do?" in words
    assert not re.search(r"NDCG|RMSE|SVD|Gini|\de-\d|\bnan\b|\bNone\b", words)
