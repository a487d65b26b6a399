"""The report's sentences, on the made-up bookshop with one thing changed at a time."""

import re

import pytest

from fairexplain.findings.advice import advised
from fairexplain.findings.example import COUNTRIES, MEASURES, OPTIONS, READERS, about, bookshop, group
from fairexplain.findings.facts import Culprit, Ruling, Tracing
from fairexplain.findings.findings import answers
from fairexplain.findings.first_screen import first_screen, grades
from fairexplain.findings.losers import on_level
from fairexplain.findings.page import page
from fairexplain.findings.verdict import concerns

TO_TARGETS, BY_POSITION, REPAIR, NOTHING = OPTIONS


def changed(fact, **changes):
    return fact.model_copy(update=changes)


def fair_shop(**changes):
    countries = changed(COUNTRIES, below=0, short=0, cleared=1, under=[group("Peru", 0.2, 0.1, 0.1, 0.095)])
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
        "No unfairness was found, so there is none to explain.",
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
    assert verdict == "Cannot tell. There is too little evidence to say whether they are fair to less popular items."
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
    assert verdict.sentences[0] == "Disparity by country must be at most 0.5%, and is 1.0%."


def test_a_narrow_miss_does_not_read_as_a_tie():
    verdict = answers(bookshop(rules=[at_most("disparity.country", 0.2, 0.20004)]))[0]
    assert "at most 20%, and is 20.004%" in str(verdict)
    assert "at most 20.01%, and is 20.04%" in str(
        answers(bookshop(rules=[at_most("exposure.country", 0.2001, 0.2004)]))[0]
    )


@pytest.mark.parametrize(
    ("level", "disparity", "grade"),
    [
        ({"known": 0.5, "cleared": 0.5, "unknown_shortfall": 0.5}, 1, "fair"),  # the known get twice their due
        ({"known": 0.08, "cleared": 0}, 0.07, "unfair"),  # they get little over half of it
    ],
)
def test_items_of_unknown_origin_do_not_sway_the_grade(level, disparity, grade):
    measures = MEASURES | {"disparity.country": about(disparity)}
    assert concerns(bookshop(levels=[changed(COUNTRIES, short=0, **level)], measures=measures))[0].grade == grade


def test_a_reranking_is_compared_with_lists_without_seen_items():
    unseen = changed(NOTHING, kind="unseen", name="Drop", measures=NOTHING.measures | {"disparity.country": 0.18})
    advice = str(answers(bookshop(options=[unseen, *OPTIONS]))[3])
    assert "first drops what users already have" in advice and "from 18.0% to 0.10%" in advice


def test_a_gain_by_position_does_not_excuse_a_loss_by_slots():
    mixed = changed(REPAIR, measures=NOTHING.measures | {"disparity.country": 0.25, "exposure.country": 0.1})
    assert advised(bookshop(options=[mixed, NOTHING])) is None


def test_a_gap_between_users_gets_no_advice_about_the_tail():
    for_tail = changed(REPAIR, measures=NOTHING.measures | {"tail": 0.16})
    shop = fair_shop(measures=fair_shop().measures | {"gap.plan": about(0.25)}, options=[for_tail, NOTHING])
    assert "gap between users" in str(answers(shop)[3]) and advised(shop) is None


@pytest.mark.parametrize(("target", "place"), [(0.101, "users' top 100 candidates (4.0%)"), (0.33, "its due (33.0%)")])
def test_the_log_is_blamed_only_for_its_part_of_the_shortfall(target, place):
    level = changed(COUNTRIES, under=[changed(COUNTRIES.under[0], target=target)])
    assert place in headlines(bookshop(levels=[level]))[2]


def test_a_ceiling_on_the_tail_is_not_taken_for_unfairness():
    rule = at_most("tail", 0.001, 0.19)
    shop = fair_shop(rules=[rule], options=[changed(option, broken=[rule.rule]) for option in OPTIONS])
    _, _, why, advice = answers(shop)
    assert "none to explain" in why.headline and "asks for something else" in str(advice)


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
    cheap = changed(BY_POSITION, is_aside=False, measures=BY_POSITION.measures | {"ndcg": 0.299})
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


def test_the_advice_cures_the_tail_too_and_names_the_cheaper_half():
    both = changed(TO_TARGETS, name="Both", measures=TO_TARGETS.measures | {"tail": 0.2, "ndcg": 0.28})
    advice = answers(bookshop(options=[*OPTIONS, both]))[3]
    assert advice.headline == "Both." and "providers alone, “Re-rank to the targets” costs less" in str(advice)


def test_groups_below_their_due_are_counted_apart_from_those_surely_so():
    lines = on_level(bookshop(), changed(COUNTRIES, groups=30, below=23, short=11))
    assert lines[0].startswith("23 of the 30") and lines[1] == "For 11 of them that is beyond chance."


def test_a_broken_rule_on_a_small_gap_names_the_users():
    shop = fair_shop(rules=[at_most("gap.plan", 0.01, 0.02)])
    assert headlines(shop)[1] == "To users with plan “free”." and grades(shop)["gap.plan"] == "breaks a rule"
