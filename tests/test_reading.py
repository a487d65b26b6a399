"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fairexplain as fx
from fairexplain.data.interactions import align
from fairexplain.data.splits import folds, k_core, split
from fairexplain.io.groups import read_groups
from fairexplain.io.interactions import read_interactions
from fairexplain.io.lists import read_lists
from fairexplain.io.output import write_table
from fairexplain.io.reading import Reading

CLEAN = "user,item,rating\n007,a,3.5\n7,a,4\n7,b,0\n"
ROWS = [("7", "a", 4.0), ("7", "b", 0.0), ("007", "a", 3.5)]
BODY = CLEAN.split("\n", 1)[1]
FORMS = {
    **{f"separator {s!r}": CLEAN.replace(",", s) for s in [",", "\t", ";", " ", "|", "::", ", ", "   "]},
    **{f"no header {s!r}": BODY.replace(",", s) for s in [",", "\t", ";", " ", "|", "::"]},
    **{
        header: f"{header}\n{BODY}"
        for header in ["userId,movieId,stars", "User-ID,ISBN,Book-Rating", "user_id:token,track_id:token,rating:float"]
    },
    "reordered": "RATING,Item,USER\n3.5,a,007\n4,a,7\n0,b,7\n",
    "title": "My ratings, as exported\n\n" + CLEAN,
    "padded title": "My ratings,,\n,,\n" + CLEAN,
    "title without header": "My ratings\n" + BODY,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the body": "user,item,rating\n" + BODY.replace("\n", ",\n"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mark": "\ufeff" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": BODY.replace(",", " ").replace(".", ","),
    "quoted": '"user","item","rating"\n"007","a","3,5"\n"7","a","4"\n"7","b","0"',
    "index column": ",user,item,rating\n0,007,a,3.5\n1,7,a,4\n2,7,b,0\n",
    "empty rating": CLEAN + "8,c,\n",
}


def rows(table):
    "The first three columns of interactions or lists, as tuples."
    return list(table.frame().iloc[:, :3].itertuples(index=False, name=None))


def zipped(content, name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form, save):
    assert rows(read_interactions(save(FORMS[form]))) == ROWS


def test_containers_and_options(save, tmp_path):
    frame = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
    frame.to_parquet(tmp_path / "r.parquet")
    frame.to_excel(tmp_path / "r.xlsx", index=False, startrow=2, startcol=1)
    sources = [save(gzip.compress(CLEAN.encode()), "r.csv.gz"), save(zipped(CLEAN, "r.csv"), "r.zip"), frame]
    for source in [*sources, tmp_path / "r.parquet", tmp_path / "r.xlsx", frame.set_index(["user", "item"])]:
        assert rows(read_interactions(source)) == ROWS
    assert rows(read_interactions(save(CLEAN.encode("utf-16")), Reading("utf-16"))) == ROWS
    names = Reading(columns={"user": "cust", "item": "code", "rating": "grade"})
    assert rows(read_interactions(save("cust,code,grade\n" + BODY), names)) == ROWS
    assert rows(read_interactions(save("a,007,3.5\na,7,4\nb,7,0"), Reading(columns={"user": "2", "item": "1"}))) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *[(CLEAN + f"\n8,c,{v}\n", f"line 6, column 'rating': '{v}'") for v in ["NaN", "inf", "good", "1e999"]],
        (CLEAN + "Total,,7.5\n", "line 5"),
        (CLEAN + "Total,3,7.5\n", "line 5.*closing row"),
        (CLEAN + "8,4\n", "line 5: '8,4' has 2 values"),
        (CLEAN + "8,c,3,5\n", "line 5.* has 4 values"),
        (CLEAN + '8,"c,3\n9,d,4\n10,e",5\n', "line 5.*runs over several lines"),
        ('user,item,title\n1,a,"12 inch\n2,b,x\n3,c,"y"\n', "line 2: a quote opens"),
        (CLEAN + "8,9.78031E+12,3\n", "lost digits"),
        (CLEAN + f"8,{'x' * 100_001},3\n", "100,000 characters"),
        ("user;item;rating\n1;a;1,234\n", "decimals or thousands"),
        ("cust,code,grade\n" + BODY, "--columns user=NAME"),
        ("user,item_id,movie_id,rating\n1,2,3,4\n", "could each be the item"),
        ("1,2,881250949\n", "looks like a time"),
        ("user,item,rating,date\n1,a,2,01/02/2024\n1,a,3,02/01/2024\n", "2024-01-31"),
        ((CLEAN + "zoë,a,1\n").encode("cp1252"), "line 5.*--encoding"),
        ("user,item,rating\n", "no rows"),
        ("", "no rows"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_refusals_name_the_cause(content, message, save):
    with pytest.raises(fx.InputError, match=f"table.csv.*{message}"):
        read_interactions(save(content))


@pytest.mark.parametrize(
    ("content", "is_noted"),
    [
        ("user,item\n1,a\n", False),
        ("1,a\n2,b\n", False),
        ("user,item,timestamp\n1,a,881250949\n", False),
        ("user,item,device\n1,a,phone\n", False),
        (",user,item\n0,1,a\n", False),
        ("user,item,rating,price\n1,a,4,9.5\n", False),
        ("user,item,grade\n1,a,4\n", True),
        ("user,item,device,grade\n1,a,phone,\n2,a,phone,4\n", True),
    ],
)
def test_missing_ratings_are_noted_only_if_a_column_might_hold_them(content, is_noted, save):
    notes = read_interactions(save(content)).notes
    assert any("has no rating column" in note for note in notes) == is_noted


def test_clicks_are_not_called_ratings(save):
    assert repr(read_interactions(save("1,a\n2,a\n"))) == "2 interactions by 2 users of 1 items"
    assert repr(read_interactions(save(CLEAN))) == "3 ratings by 2 users of 2 items"


def test_frames_get_the_same_checks():
    good = {"user": [1, 2], "item": [1, 2], "rating": [1, 2]}
    for fault in [{"rating": [1, np.nan]}, {"item": [1, None]}, {"item": [1.0, 2.0**60]}, {"item": ["a", None]}]:
        with pytest.raises(fx.InputError, match="ratings frame, row 2"):
            read_interactions(pd.DataFrame(good | fault))


def test_ids_come_back_as_typed(save):
    ids = ["0439893577", "439893577", "9007199254740992", "9007199254740993", "NA", "12.0"]
    assert set(read_interactions(save("".join(f"u,{i},1\n" for i in ids))).items.labels) == set(ids)
    assert read_interactions(pd.DataFrame({"user": [3], "item": [2**62 + 1]})).frame().item.tolist() == [2**62 + 1]


def test_ids_match_across_types_and_strangers_are_refused():
    recs = pd.DataFrame({"user": [1], "item": [12], "score": [1.0]})
    ratings = pd.DataFrame({"user": ["1", "1"], "item": ["12.0", "13.0"]})
    groups = pd.DataFrame({"item": ["12", "13"], "country": ["NA", "EU"]})
    shares = fx.measure(recs, ratings, groups).shares.set_index("group")
    assert shares.visibility.to_dict() == {"EU": 0, "NA": 1}
    with pytest.raises(fx.InputError, match="share 0 of.*'tt12'.*'12.0'"):
        fx.measure(recs, ratings, groups.assign(item="tt" + groups.item))
    with pytest.raises(fx.InputError, match="share 0 of.*'99'"):
        fx.measure(recs.assign(item=99), ratings, groups)


def test_repeats_keep_the_latest_or_the_last(save):
    dated = read_interactions(save("user,item,rating,date\n1,a,2,2024-03-01\n1,b,1,2024-01-01\n1,a,3,2024-01-31\n"))
    undated = read_interactions(save("1,a,2\n1,b,-1\n1,a,3\n1,c,\n"))
    assert list(dated.value) == [2, 1] and list(undated.value) == [3, -1]
    assert "1 repeated" in dated.notes[0] and "1 rows with an empty" in undated.notes[0]


def test_a_day_and_an_hour_in_two_columns_make_one_time(save):
    log = save("user,item,rating,date,time\n1,a,5,2024-03-01,20:00\n1,a,1,2024-03-01,09:00\n")
    assert list(read_interactions(log).value) == [5]


def test_groups_in_cells_rows_or_the_ratings(save):
    forms = ["item,country\n1,A|B\n2,B\n3,\n", "country;movieId\nA;1\nB;1\nB;2\nB;2\n;3\n", "1\tA | B\n2\tB\n3\t\n"]
    for form in forms:
        groups = read_groups(save(form), "country")
        assert groups.weights("country", groups.items).toarray().tolist() == [[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1]]
    both = save("user,song,rating,country\n1,x,5,A\n2,x,4,A\n2,y,3,B\n3,z,3,\n")
    result = fx.measure(pd.DataFrame({"user": [1, 1], "item": ["y", "z"]}), both, levels="country")
    assert result.shares.set_index("group").target.to_dict() == {"A": 0.5, "B": 0.25, "unknown": 0.25}
    assert any("1 of the candidate items have no country" in note for note in result.notes)


@pytest.mark.parametrize(("cell", "message"), [("peru", "same group"), ("Peru; Chile", "several")])
def test_doubtful_groups_are_refused(cell, message, save):
    with pytest.raises(fx.InputError, match=f"line 4, column 'country'.*{message}"):
        read_groups(save(f"item,country\n1,Peru\n2,Chile\n3,{cell}\n"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Country,Italy,25%", None),
        ("region,Italy,.2", "not a level"),
        ("country,Peru,.2", "not a group"),
        ("country,Italy,25", "0 to 1"),
    ],
)
def test_targets_table(row, message, save, two_countries):
    given = two_countries | {"recs": two_countries["ratings"], "targets": save(f"level,group,share\n{row}\n")}
    if message:
        with pytest.raises(fx.InputError, match=f"line 2.*{message}"):
            fx.measure(**given)
    else:
        assert list(fx.measure(**given).shares.target) == [0.75, 0.25]


def test_two_id_columns_are_never_guessed(save):
    path = save("item_id,movie_id,country\n0,1,A\n1,2,B\n")
    assert list(read_groups(path, "country", item_header="movieId").items.keys) == ["1", "2"]
    assert list(read_groups(path, "country", item_column="item_id").items.keys) == ["0", "1"]
    with pytest.raises(fx.InputError, match="--item-column"):
        read_groups(path, "country", item_header="item")


LISTS = [("0", "2", 1), ("0", "1", 2), ("1", "0", 1)]
CANDIDATES = {
    "unsorted and repeated": "user,item,score\n1,0,0.2\n0,1,0.5\n0,2,0.9\n0,2,0.1\n",
    "Elliot": "0\t2\t0.9\n0\t1\t0.5\n1\t0\t0.2\n",
    "RecBole": "user_id:token\titem_id:token\tscore:float\n0\t2\t0.9\n0\t1\t0.5\n1\t0\t0.2\n",
    "TREC": "0 Q0 2 1 0.9 run\n0 Q0 1 2 0.5 run\n1 Q0 0 1 0.2 run\n",
    "ranks alone": "user,item,rank\n0,1,2\n0,2,1\n1,0,1\n",
    "ranks overrule": "user,item,rank,score\n0,1,2,0.9\n0,2,1,0.5\n1,0,1,0.2\n",
    "row order": "0,2\n0,1\n1,0\n",
    "matrix": "user,0,1,2,3\n0,,0.5,0.9,\n1,0.2,,,\n",
    "pandas matrix": ",0,1,2\n0,,0.5,0.9\n1,0.2,,\n",
    "arrays": (np.array([[2, 1], [0, 5]]), np.array([[0.9, 0.5], [0.2, -3.4e38]], np.float32)),
    "arrays with users": ([1, 0], [[0, -1], [2, 1]], [[0.2, 0], [0.9, 0.5]]),
    "array matrix": np.array([[np.nan, 0.5, 0.9], [0.2, -np.inf, np.nan]]),
}


@pytest.mark.parametrize("form", CANDIDATES)
def test_candidate_forms(form, save):
    source = CANDIDATES[form]
    lists = read_lists(save(source) if isinstance(source, str) else source)
    assert [(str(u), str(i), rank) for u, i, rank in rows(lists)] == LISTS
    assert lists.score[0] > lists.score[1]


@pytest.mark.parametrize("masks", [[-np.inf], [-3.4e38], [-1e30], [-1e10], [-1e9, -1e30], [-9999]])
def test_every_kind_of_mask_is_dropped(masks):
    scores = np.random.default_rng(0).random(12)
    scores[::2] += np.resize(masks, 6)
    lists = read_lists(pd.DataFrame({"user": 1, "item": range(12), "score": scores}))
    assert set(lists.frame().item) == {1, 3, 5, 7, 9, 11} and "6 masked" in lists.notes[0]


def test_a_trec_run_is_ordered_as_trec_eval_orders_it(save):
    run = save("1 Q0 a 1 0.1 x\n1 Q0 b 2 0.5 x\n1 Q0 c 3 0.9 x\n1 Q0 d 4 0.5 x\n")
    assert list(read_lists(run).frame().item) == ["c", "d", "b", "a"]


def test_equal_ranks_go_by_score(save):
    assert list(read_lists(save("user,item,rank,score\n1,a,1,0.1\n1,b,1,0.9\n")).frame().item) == ["b", "a"]


@pytest.mark.parametrize(("first_user", "first_item"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_arrays_need_ids_unless_those_are_their_positions(first_user, first_item):
    users = first_user + np.arange(2)
    items = first_item + np.arange(3)
    given = {
        "ratings": pd.DataFrame({"user": users[[0, 1, 1]], "item": items}),
        "groups": pd.DataFrame({"item": items, "country": ["A", "B", "B"]}),
        "k": 1,
    }
    matrix = np.array([[0.9, 0.1, np.nan], [0.8, 0.2, 0.3]])
    assert fx.measure((users, items, matrix), **given).disparity["country"] == pytest.approx(4 / 3)
    for bare in (matrix, (np.array([[0, 1], [0, 2]]), np.array([[0.9, 0.1], [0.8, 0.3]]))):
        if first_user or first_item:
            with pytest.raises(fx.InputError, match=r"from 0.*\(users, items, scores\)"):
                fx.measure(bare, **given)
        else:
            assert fx.measure(bare, **given).disparity["country"] == pytest.approx(4 / 3)


def test_ids_that_lost_their_zeros_are_refused():
    items = ["0037", "1000", "2000"]
    given = {
        "ratings": pd.DataFrame({"user": 1, "item": items}),
        "groups": pd.DataFrame({"item": items, "country": "A"}),
    }
    with pytest.raises(fx.InputError, match="'0037' where .* has '37'"):
        fx.measure(pd.DataFrame({"user": 1, "item": [37, 1000, 2000]}), **given)


def test_limits_in_a_targets_table_are_refused(save, two_countries):
    targets = save("level,group,share,min,max\ncountry,Italy,0.3,0.2,0.4\n")
    with pytest.raises(fx.InputError, match="'min' is a limit"):
        fx.measure(two_countries["ratings"], **two_countries, targets=targets)


def test_nested_parquet(tmp_path):
    items = [[{"item_id": 2, "score": 0.9}, {"item_id": 1, "score": 0.5}], [{"item_id": 0, "score": 0.2}]]
    pd.DataFrame({"user_id": [0, 1], "items": items}).to_parquet(tmp_path / "lists.parquet")
    assert rows(read_lists(tmp_path / "lists.parquet")) == [(0, 2, 1), (0, 1, 2), (1, 0, 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [("1,a,1\n1,b,2\n2,a,1\n", "ranks or scores"), ("1,a,1,0.5\n", "header"), ("user,item,p\n1,a,.5\n", "score=NAME")],
)
def test_ambiguous_candidates_are_refused(content, message, save):
    with pytest.raises(fx.InputError, match=message):
        read_lists(save(content))


def test_the_core_is_what_repeated_filtering_leaves(small):
    frame = small.ratings.frame()
    for _ in range(50):
        frame = frame[(frame.groupby("user").item.transform("size") >= 15)]
        frame = frame[(frame.groupby("item").user.transform("size") >= 15)]
    core = k_core(small.ratings, 15)
    assert rows(core) == list(frame.itertuples(index=False, name=None))
    assert len(core) < len(small.ratings)


def test_folds_test_each_rating_once(small):
    tested = [row for _, test in folds(small.ratings) for row in rows(test)]
    assert sorted(tested) == sorted(rows(small.ratings))


def test_a_split_depends_on_the_seed_and_not_on_the_order_of_rows(small):
    def held_out(ratings, seed):
        _, test = split(ratings, seed=seed)
        return rows(test)

    shuffled = read_interactions(small.ratings.frame().sample(frac=1, random_state=0))
    assert held_out(shuffled, seed=3) == held_out(small.ratings, seed=3)
    assert held_out(small.ratings, seed=3) != held_out(small.ratings, seed=4)


def test_a_split_by_time_holds_out_the_latest(small):
    count = len(small.ratings)
    timed = read_interactions(small.ratings.frame().assign(time=np.arange(count)[::-1]))
    train, test = split(timed, by_time=True)
    assert train.time.max() < test.time.min()
    assert len(test) == round(count / 5)


def test_aligning_drops_and_counts_the_strangers(small):
    core = k_core(small.ratings, 15)
    aligned = align(small.ratings, core.users, core.items, "the core")
    assert rows(aligned) == rows(core)
    assert f"{len(small.ratings) - len(core):,} test ratings" in aligned.notes[0]


reusing_tmp_path = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
awkward = st.text(st.sampled_from(list("ab7'=+-@\",;|: \t<$é日")), min_size=1, max_size=6).map(str.strip).filter(bool)


@reusing_tmp_path
@given(
    st.dictionaries(st.tuples(awkward, awkward), st.floats(-1e8, 1e8), min_size=1, max_size=6),
    st.sampled_from(["csv", "tsv", "parquet", "csv.gz"]),
)
def test_what_we_write_reads_back(tmp_path, scores, ending):
    lists = read_lists(pd.DataFrame([(*pair, s) for pair, s in scores.items()], columns=["user", "item", "score"]))
    write_table(lists.frame(), tmp_path / f"lists.{ending}")
    pd.testing.assert_frame_equal(read_lists(tmp_path / f"lists.{ending}").frame(), lists.frame())


pieces = [*"\n\r,;\t |\"'-.017a\0\x1f", "::", "user", "item", "rating", "score", "rank", "country", "sep=", "nan", "Q0"]
pieces += [*"[]{}():", "top_1", "top_2", "label", "NA", "token_seq", "2"]


@settings(reusing_tmp_path, max_examples=400)
@given(
    st.binary(max_size=40) | st.lists(st.sampled_from(pieces), max_size=30).map("".join),
    st.sampled_from(["csv"] * 8 + ["gz", "zip", "xlsx", "parquet", "json"]),
    st.sampled_from([None, None, "recs=lists,ratings=lists", "recs=matrix,ratings=matrix"]),
)
def test_any_bytes_succeed_or_raise_our_error(save, content, ending, shape):
    for reader in (read_interactions, read_lists, read_groups):
        try:
            assert len(reader(save(content, f"fuzz.{ending}"), reading=Reading(shape=shape)).items) > 0
        except fx.InputError as error:
            assert f"fuzz.{ending}" in str(error)
