"""A table of another shape gives the long table's result, or a refusal whose advice works."""

import io
import json
import re
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse

import fairexplain as fx
from fairexplain.io.groups import read_groups
from fairexplain.io.interactions import read_interactions
from fairexplain.io.lists import read_lists
from fairexplain.io.output import write_table
from fairexplain.io.reading import Reading

# Six users, and the items 1 to 18. The first nine are from Chile.
LISTS = {1: [14, 3, 8], 2: [17, 12, 5], 3: [2, 16, 11], 4: [18, 1, 13], 5: [6, 15, 4], 6: [13, 10, 9]}
LOG = {user: [user, user + 6, user + 12] for user in LISTS} | {4: [4, 10, 16], 1: [1, 7, 13]}
TEST = {1: [3, 15, 18], 2: [17, 1, 16], 3: [12, 14, 1], 4: [5, 12, 17], 5: [15, 13, 6], 6: [11, 2, 14]}


def long(lists, header="user,item", extra=lambda rank: ""):
    rows = [f"{user},{item}{extra(rank)}" for user, items in lists.items() for rank, item in enumerate(items, 1)]
    return "\n".join([header, *rows]).lstrip("\n")


def wide(lists, header="", between=",", cell="{}", first=","):
    rows = [f"{user}{first}{cell.format(between.join(map(str, items)))}" for user, items in lists.items()]
    return "\n".join([header, *rows]).lstrip("\n")


def grouped(header, cell):
    "Every third item is from both countries."
    countries = {
        item: ["Chile", "Peru"] if item % 3 == 0 else ["Chile" if item < 10 else "Peru"] for item in range(1, 19)
    }
    return "\n".join([header, *(cell(item, names) for item, names in countries.items())])


CLEAN = {
    "recs": long(LISTS, "user,item,rank", ",{}".format),
    "ratings": long(LOG),
    "test": long(TEST),
    "groups": grouped("item,country", lambda item, names: f"{item},{'|'.join(names)}"),
}


@pytest.fixture
def measure(run, save):
    "Runs the command with one table replaced, and gives its figures or its refusal."

    def measured(table="recs", content=None, *options, ending="csv"):
        files = {name: save(text, f"{name}.csv") for name, text in CLEAN.items()}
        if content is not None:
            files[table] = save(content, f"other.{ending}")
        recs = files.pop("recs")
        result = run("measure", recs, *(f"--{name}={file}" for name, file in files.items()), "-k2", "--json", *options)
        if result.exit_code:
            return result.stderr.splitlines()[-1]
        figures = json.loads(result.stdout)
        return {name: round(found["value"], 9) for name, found in figures["measures"].items()}

    return measured


def test_the_clean_figures_are_right(measure):
    figures = measure()
    assert figures["precision"] == pytest.approx(4 / 12)  # 3, 17, 6 and 15
    assert figures["disparity.country"] == pytest.approx(2 * (9 / 18 - 4.5 / 12))  # Chile's target, less its share


UNAMBIGUOUS = {
    "rank columns": ("recs", wide(LISTS, "customer_id,Top 1,Top 2,Top 3")),
    "items beside scores": (
        "recs",
        "user,item_1,score_1,item_2,score_2\n" + "\n".join(f"{u},{a},.9,{b},.5" for u, (a, b, _) in LISTS.items()),
    ),
    "spaces in a cell": ("recs", wide(LISTS, "customer_id,prediction", " ")),
    "commas in a cell": ("recs", wide(LISTS, "user,item_ids", ",", '"{}"')),
    "a printed list": ("recs", wide(LISTS, "user,recommendations", ", ", '"[{}]"')),
    "a printed array": ("recs", wide(LISTS, "user,item", " ", "[{}]")),
    "a cell and no header": ("recs", wide(LISTS, "", ",", first="\t")),
    "printed pairs": (
        "recs",
        wide({u: [(a, 0.9), (b, 0.5)] for u, (a, b, _) in LISTS.items()}, "uid,top", cell='"[{}]"'),
    ),
    "Spark's rows": (
        "recs",
        wide(
            {u: [f"Row(item={i}, rating={-r})" for r, i in enumerate(LISTS[u])] for u in LISTS},
            "user,recs",
            ", ",
            '"[{}]"',
        ),
    ),
    "tensors": ("recs", wide(LISTS, "user,recs", ", ", "\"tensor([{}], device='cuda:0')\"")),
    "PostgreSQL's arrays": ("recs", wide(LISTS, "user,recs", ",", '"{{{}}}"')),
    "gaps as NA": ("recs", wide({user: [*items, "NA"] for user, items in LISTS.items()}, "user,top1,top2,top3,top4")),
    "labels in words": ("test", long(TEST, "user,item,label", lambda _: ",positive") + "\n1,14,negative"),
    "BEIR's qrels": ("test", long(TEST, "query-id,corpus-id,score", ",{}".format) + "\n1,14,0"),
    "lists of labels": (
        "test",
        "user,items,labels\n" + "\n".join(f'{u},"{[*TEST[u], 7]}","[1, 1, 1, 0]"' for u in TEST),
    ),
    "lists of scores": (
        "recs",
        "user,items,scores\n" + "\n".join(f'{u},"{LISTS[u][::-1]}","[1, 2, 3]"' for u in LISTS),
    ),
    "an extra column": ("recs", long(LISTS, "user,item,poster", ",{}.png".format)),
    "padding": ("recs", CLEAN["recs"] + "\n6,-1,4"),
    "a guest's list": ("recs", CLEAN["recs"] + "\n,5,1"),
    "guests": ("ratings", long(LOG) + "\n,3\nNULL,4\n,3"),
    "play counts": ("ratings", long(LOG, "userID,item,plays", lambda rank: f",{rank * 1000}")),
    "impressions": ("ratings", long(LOG, "user,item,clicked", lambda _: ",True") + "\n1,18,False\n2,18,False"),
    "sequences": ("ratings", wide(LOG, "user_id:token\titem_id_list:token_seq", " ", first="\t")),
    "relevance": ("test", long(TEST, "user,item,relevance", ",{}".format) + "\n1,14,0\n3,2,-1"),
    "labels": ("test", long(TEST, "user,item,label", lambda _: ",1") + "\n1,14,0"),
    "yes or no as a rating": ("test", long(TEST, "", lambda _: ",1") + "\n1,14,0"),
    "qrels": ("test", "\n".join(f"{u} 0 {i} 2" for u, items in TEST.items() for i in items) + "\n1 0 14 0"),
    "token_seq": ("groups", grouped("item_id:token\tcountry:token_seq", lambda i, names: f"{i}\t{' '.join(names)}")),
    "Python's lists": ("groups", grouped("item,country", lambda i, names: f'{i},"{[*names, ""]}"')),
    "NumPy's lists": ("groups", grouped("item,country", lambda i, names: f"{i},{np.array(names)}")),
    "lists in lists": ("groups", grouped("item;country", lambda i, names: f"{i};{[[name] for name in names]}")),
    "text over lines": (
        "groups",
        grouped("item,country,blurb", lambda i, names: f'{i},{"|".join(names)},"A tale\nof one, two, or three\n\nmen"'),
    ),
}


@pytest.mark.parametrize("form", UNAMBIGUOUS)
def test_a_shape_that_only_one_reading_fits_is_read(measure, form):
    assert measure(*UNAMBIGUOUS[form]) == measure()


def test_json_is_read(measure):
    lines = [json.dumps({"reviewerID": u, "asin": str(i), "text": "a, b"}) for u, items in LOG.items() for i in items]
    assert measure("ratings", "\n".join(lines), ending="jsonl") == measure()
    assert measure("ratings", f"[{','.join(lines)}]", ending="json") == measure()
    frame = pd.read_csv(io.StringIO(CLEAN["recs"]))
    for layout in ["index", "columns", "split", "table"]:
        assert measure("recs", frame.to_json(orient=layout), ending="json") == measure()
    assert measure("recs", json.dumps(LISTS), ending="json") == measure()
    scored = {user: {item: -rank for rank, item in enumerate(items)} for user, items in LISTS.items()}
    assert measure("recs", json.dumps(scored), ending="json") == measure()


def pivot(corner):
    rows = {user: [3 * (item in items) for item in range(1, 19)] for user, items in LOG.items()}
    return wide(rows, ",".join(map(str, [corner, *range(1, 19)])))


# Each with the advice that a user who knows their file would follow.
AMBIGUOUS = {
    "numbered columns": ("recs", wide(LISTS, "user,1,2,3"), "--shape recs=lists"),
    "item columns": ("recs", wide(LISTS, "user,item_1,item_2,item_3"), "--shape recs=lists"),
    "bare lists": ("recs", wide(LISTS), "--shape recs=lists"),
    "bare pairs": ("recs", wide({user: items[:2] for user, items in LISTS.items()}), "--shape recs=lists"),
    "ranks": ("recs", "\n".join(sorted(long(LISTS, "", ",{}".format).split("\n"))), "--columns recs.rank=3"),
    "prices": ("recs", long(LISTS, "user,item,price", ",{}.5".format), "--columns score=none"),
    "a line for each user": ("test", wide(TEST, "", " ", first=" "), "--shape test=lists"),
    "ragged lines": ("test", wide(TEST | {6: [11, 2, 14, 14]}, "", " ", first=" "), "--shape test=lists"),
    "an unknown label": ("test", long(TEST, "user,item,y", lambda _: ",1") + "\n1,14,0", "--columns test.label=NAME"),
    "pairs with ranks": (
        "recs",
        "user,top\n" + "\n".join(f'{u},"{list(zip(LISTS[u], [1, 2, 3]))}"' for u in LISTS),
        "--columns recs.rank=top",
    ),
    "a pivot": ("ratings", pivot("customer_id"), "--shape ratings=matrix"),
    "a pivot with an odd corner": ("ratings", pivot("who"), "--shape ratings=matrix"),
    "swapped": ("ratings", re.sub(r"(\d+),(\d+)", r"\2,\1", long(LOG, "")), "--columns ratings.user=2,ratings.item=1"),
    "commas": ("groups", grouped("item,country", lambda i, names: f'{i},"{", ".join(names)}"'), "--split-on ','"),
    "records": (
        "groups",
        grouped("item\tcountry", lambda i, names: f"{i}\t{[{'id': 1, 'name': name} for name in names]}"),
        "--levels country.name",
    ),
}


@pytest.mark.parametrize("form", AMBIGUOUS)
def test_an_ambiguous_file_is_refused_with_advice_that_works(measure, form):
    table, content, advice = AMBIGUOUS[form]
    refusal = measure(table, content)
    assert "other.csv" in refusal and advice in refusal
    assert measure(table, content, *shlex.split(advice.replace("NAME", "y"))) == measure()


def test_the_true_rating_never_ranks_the_lists(measure):
    recs = long(LISTS, "user,item,rating,p_like", lambda rank: f",{rank},{1 / rank}")
    assert "'rating' and 'p_like' could each be the score" in measure("recs", recs)
    assert "no column 'plyke'" in measure("recs", recs, "--columns", "score=plyke")
    assert measure("recs", recs, "--columns", "score=p_like") == measure()


@pytest.mark.parametrize(
    ("table", "content", "cause"),
    [
        ("recs", long(LISTS, "user,item,model", lambda rank: f",m{rank % 2}"), "'model' tells apart"),
        ("recs", long(LISTS, "user,item,day", lambda _: ",Mon") + long(LISTS, " ", lambda _: ",Tue"), "'day' tells"),
        ("recs", "user,day,items\n1,Mon,[3]\n1,Tue,[4]", "second list.*'day'"),
        ("recs", CLEAN["recs"] + long(TEST, " ", ",{}".format), "several lists were joined"),
        ("recs", "user,14,3,8,5\n1,1,2,,\n2,,,2,1", "If those are ranks"),
        ("recs", wide(LISTS | {"Total": [70, 57, 50]}, "user,top1,top2,top3"), "closing row"),
        ("recs", "item,1,2,3\n14,.5,.1,.2\n3,.1,.3,.2", "transpose"),
        ("test", long(TEST, "user,item,fold", ",{}".format), "'fold' tells apart"),
        ("ratings", wide(LOG, "user,item", "\n,"), "merged cell"),
        ("ratings", long(LOG) + "\n1,NaN", "'NaN' is not an id"),
        ("recs", "user,items\n1,[1 2 3 ... 7 8 9]", "cut short"),
        ("recs", "user,top1,top2,top3\n1,5,0,0", "pads the list"),
        ("recs", CLEAN["recs"] + "\nTotal,18,36", "closing row"),
        ("recs", long({user - 1: [item - 1 for item in LISTS[user]] for user in LISTS}), "row numbers"),
        ("groups", "item,country\n" + "\n".join(f"{row},Chile" for row in range(18)), "row numbers"),
        ("ratings", long(LOG) + "\n" + long(LOG), "repeats the header"),
        ("ratings", re.sub(r"(\d+),(\d+)", r"\1,click,\2", long(LOG, "")), "hardly the item|not a finite"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_is_implausible_is_refused(measure, table, content, cause):
    assert re.search(cause, measure(table, content))


def test_a_separator_can_be_given_for_one_file_or_for_all(measure):
    groups = CLEAN["groups"].replace(",", "~")
    assert (
        measure("groups", groups, "--separator", "~")
        == measure("groups", groups, "--separator", "groups=~")
        == measure()
    )


def test_a_log_that_starts_with_item_0_is_not_taken_for_qrels(save):
    rows = [f"{user},{item},{user % 5 + 1},881250949" for item in (0, 1) for user in range(1200)]
    log = read_interactions(save("\n".join(rows)))
    assert list(log.items.keys) == ["0", "1"] and len(log) == 2400


def test_an_empty_label_column_is_no_label(save):
    for option in ("ratings", "test"):
        assert len(read_interactions(save("user,item,label\n1,a,\n2,b,\n"), option=option)) == 2


def test_the_lowest_relevant_rating(measure):
    test = long(TEST, "user,item,rating", lambda rank: f",{2 * rank - 2}")
    assert measure("test", test) == measure()
    high = measure("test", long({user: items[1:] for user, items in TEST.items()}))
    assert measure("test", test, "--min-relevant", "2") == high != measure()


def test_names_that_only_look_like_lists_stay_whole():
    names = ["Korea, Republic of", "Moldova, Republic of", "Guinea", "Papua New Guinea", "AC/DC", "Curaçao"]
    cells = [*names, "Curac\N{COMBINING CEDILLA}ao"]
    groups = read_groups(pd.DataFrame({"item": range(7), "country": cells}))
    assert set(groups.levels["country"].groups) == {*names, "unknown"}


@pytest.mark.parametrize("command", ["measure", "compare", "rerank", "attribute", "repair", "explain", "audit"])
def test_every_command_says_what_it_read_and_refuses_a_misspelt_column(run, files, command):
    words = {
        "compare": ["recs.csv", "recs.csv", *files],
        "explain": ["ratings.csv", "--out", "out.csv"],
        "audit": ["ratings.csv", "--recs", "recs.csv", "--out", "out"],
        "measure": ["recs.csv", *files],
    }.get(command, ["recs.csv", *files, "--out", "out.csv"])
    result = run(command, *words, "--columns", "user=custmer")
    told = (
        "Read ratings.csv (user from 'user', item from 'item', rating from 'rating'): 120 users, 79 items, 2,993 rows."
    )
    assert result.read.count(told) == 1
    assert result.exit_code == 2 and "'custmer' for user, but no table has it" in result.stderr


def test_python_gets_the_lines_and_advice_in_its_own_words(save):
    ratings = save(CLEAN["ratings"])
    assert fx.measure(save(CLEAN["recs"], "recs.csv"), ratings).read[1].startswith("Read table.csv (user from 'user'")
    with pytest.raises(fx.InputError, match="shape='recs=lists'"):
        fx.measure(save(wide(LISTS), "wide.txt"), ratings)


def test_tables_and_matrices_of_other_libraries(small):
    log = small.ratings
    recs = fx.recommend(small, n=20)
    tables = recs, log.frame(), small.items

    def figures(*tables, **options):
        return fx.measure(*tables, levels="country", **options).disparity["country"]

    expected = figures(*tables)
    assert figures(*map(pl.from_pandas, tables)) == figures(*map(pa.table, tables)) == expected
    listed = pl.from_pandas(small.items).with_columns(pl.col("country").str.split("|"))
    assert figures(*tables[:2], listed) == expected
    nested = pl.from_pandas(recs).group_by("user").agg(pl.struct("item", "score").alias("list"))
    assert figures(nested, *tables[1:]) == expected

    users, items = log.users.labels, log.items.labels
    scores = sparse.coo_array(
        (recs.score, (users.get_indexer(recs.user), items.get_indexer(recs.item))), log.matrix().shape
    )
    assert figures((users, items, scores), (users, items, sparse.csr_matrix(log.matrix())), small.items) == expected
    assert figures((users, recs.item.to_numpy().reshape(-1, 20)), *tables[1:]) == expected
    with pytest.raises(fx.InputError, match=r"without its ids. Pass \(users, items, matrix\)"):
        figures(recs, log.matrix(), small.items)


def test_an_array_of_top_items_is_never_taken_for_scores():
    top = np.array([[2, 0], [1, 3]])
    log = pd.DataFrame({"user": [0, 0, 1, 1], "item": [1, 3, 0, 2]})
    with pytest.raises(fx.InputError, match="shape='recs=lists'"):
        fx.measure(top, log, k=2)
    assert read_lists(top, Reading(shape="recs=lists")).frame().item.tolist() == [2, 0, 1, 3]
    assert fx.measure(top, log, k=2, shape="recs=lists").measures["coverage"].value == 1


def in_shape(lists, shape):
    "A frame of each user's items, and the option that declares it."
    if shape == "long":
        return pd.DataFrame([(user, item) for user in lists for item in lists[user]], columns=["user", "item"]), "long"
    if shape == "cells":
        return pd.DataFrame({"user": list(lists), "items": list(map(json.dumps, lists.values()))}), "lists"
    if shape == "columns":
        frame = pd.DataFrame([dict(enumerate(items)) for items in lists.values()]).rename(
            columns=lambda rank: f"top_{rank + 1}"
        )
    else:
        frame = pd.DataFrame([{item: 9.5 - rank for rank, item in enumerate(items)} for items in lists.values()])
    frame.insert(0, "user", list(lists))
    return frame, "lists" if shape == "columns" else "matrix"


awkward = st.text(st.sampled_from(list("ab07'=+-@\",;|: \t<$é日")), min_size=1, max_size=5).map(str.strip).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.dictionaries(awkward, st.lists(awkward, min_size=1, max_size=4, unique=True), min_size=1, max_size=4),
    st.sampled_from(["long", "cells", "columns", "matrix"]),
    st.sampled_from(["csv", "tsv", "parquet", "csv.gz"]),
)
def test_any_table_that_we_write_comes_back_in_any_shape(tmp_path, lists, shape, ending):
    frame, declared = in_shape(lists, shape)
    write_table(frame, tmp_path / f"table.{ending}")
    separator = "," if shape == "matrix" and "csv" in ending else None  # its header has ids, and so any marks
    reading = Reading(shape=f"recs={declared},ratings={declared}", separator=separator)

    def of_each_user(table, collect):
        return table.frame().groupby("user").item.agg(collect).to_dict()

    assert of_each_user(read_lists(tmp_path / f"table.{ending}", reading), list) == lists
    log = read_interactions(tmp_path / f"table.{ending}", reading)
    assert of_each_user(log, sorted) == {user: sorted(items) for user, items in lists.items()}
