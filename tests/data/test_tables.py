"""Datasets from tables: CSV files as people save them, Parquet, and DataFrames."""

import json
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import Counting

import ding_like
from ding_like.data import load_dataset
from ding_like.data.datasets.dataset import fingerprint

pytestmark = pytest.mark.usefixtures("no_curve")
LOG = """\
time,batch,level,flow,valve,gain
2026-03-01 08:00,a,1.5,10,0.25,1
2026-03-01 08:10,a,2.5,20,0.5,2
2026-03-01 08:20,a,3.5,30,0.75,3
2026-03-01 08:30,b,4.5,40,1,4
2026-03-01 08:40,b,5.5,50,0.5,5
2026-03-01 09:40,b,6.5,60,0.25,6
2026-03-01 09:50,b,7.5,70,0,7
"""
PLAIN = {"obs": ["level", "flow"], "action": ["valve"], "reward": "gain"}
COLUMNS = PLAIN | {"episode": "batch", "time": "time"}
SMALL = {"policy.learn.batch_size": 4, "policy.fqe.steps": 5}


def load(text, columns=COLUMNS, name="log.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_dataset(name, columns=columns, **options)


def steps(data):
    """The first number of each observation and of the next, and 'c' for a cut or 't' for a true end."""
    ends = np.where(data.terminated, "t", np.where(data.truncated, "c", ""))
    return " ".join(
        f"{a:.0f}>{b:.0f}{end}" for a, b, end in zip(data.obs[:, 0] // 1, data.next_obs[:, 0] // 1, ends, strict=True)
    )


def with_column(name, values, text=LOG):
    return "".join(f"{line},{value}\n" for line, value in zip(text.splitlines(), [name, *values], strict=True))


def test_the_transitions_worked_out_by_hand():
    data = load(LOG)
    assert steps(data) == "1>2 2>3c 4>5c 6>7c"
    assert data.obs[1].tolist() == [2.5, 20] and data.next_obs[1].tolist() == [3.5, 30]
    assert data.action[:, 0].tolist() == [0.25, 0.5, 1, 0.25] and data.reward.tolist() == [1, 2, 4, 6]
    assert steps(load(LOG, PLAIN)) == "1>2 2>3 3>4 4>5 5>6 6>7c"
    ended = load(with_column("over", ["", "no", "TRUE", 0, 0, "", "yes"]), PLAIN | {"terminated": "over"})
    assert steps(ended) == "1>2 2>3 3>3t 4>5 5>6 6>7 7>7t"
    assert steps(load(LOG, PLAIN | {"obs": "level", "next_obs": "gain"})).startswith("1>1c 2>2c")


LINES = LOG.splitlines()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LOG.replace(",", ";"), {}),
        (LOG.replace(",", "\t"), {}),
        (LOG.replace(",", " , "), {}),
        ("\ufeff" + LOG.replace("\n", "\r\n"), {}),
        ("\n,,,,,\n" + LOG.replace("\n", "\n,,,,,\n\n"), {}),
        (LOG.replace("\n", ",\n"), {}),
        (LOG.replace(LINES[0], LINES[0].upper()), {}),
        (with_column("note", ['"shift, late"', *[""] * 6]), {}),
        ("\n".join([LINES[0], *LINES[:0:-1]]), {}),
        (LOG.replace("2026-03-01", "01/03/2026"), {}),
        (LOG.replace(",b,5.5", ",,5.5"), {}),
        (LOG.replace("0,7\n", ",\n"), {}),  # the last row gives only an observation
        (LOG.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (LOG.replace(",", ";").replace(".", ","), {}),
        (LOG.replace(",", "\t").replace(".", ",").encode("utf-16"), {}),
        (with_column("Température", ["élevée"] * 7).encode("cp1252"), {}),
        ("sep=|\n" + LOG.replace(",", "|"), {}),
        ("Plant 4, the valve of March\n,,\n" + LOG.replace("gain\n", "gain\n,,m,1/s,,EUR\n"), {}),
        (LOG + "Total,,31.5,280,,28\n", {}),
        (LOG + "Mittelwert,,4.5,40,0.46,4\n", {"skipfooter": 1}),
        (LOG.strip(), {}),
        ("# " + LOG.replace(" 0", "T0").replace(",", "  "), {}),  # from NumPy
        ("\n".join([LINES[0], *(f'"{n}",{line}' for n, line in enumerate(LINES[1:]))]), {}),  # from R
        ("Plant 4\nExport of March\n" + LOG, {"skiprows": 2}),
        (LOG + "Total,,31.5,280,,28\n", {"skipfooter": 1}),
        (LOG.replace("gain\n", "gain\n,,m,l/s,,EUR\n"), {"skiprows": [1]}),
        (LOG.encode("utf-16"), {"encoding": "utf-16"}),
        ("\n".join(LINES[1:]), {"names": LINES[0].split(",")}),
    ],
)
def test_files_as_people_save_them(text, options):
    assert fingerprint(load(text, **options)) == fingerprint(load(LOG))


def test_a_frame_parquet_and_a_compressed_file_give_the_same():
    expected = fingerprint(load(LOG))
    frame = pd.read_csv("log.csv", parse_dates=["time"], index_col="time")
    before = frame.copy()
    frame.to_parquet("log.parquet")
    frame.to_csv("log.tsv.gz", sep="\t")
    for source in (frame, "log.parquet", Path("log.tsv.gz")):
        assert fingerprint(load_dataset(source, columns=COLUMNS)) == expected
    assert frame.equals(before)


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("Plant 4\n\n" + LOG.replace(",20,", ",,"), {}, "line 5 of the table, 'flow' has no value.*missing='drop'"),
        (LOG.replace(",20,", ",#N/A,"), {}, "line 3.*'#N/A', which has no value"),
        (LOG.replace(",", ";").replace(";20;", ";1,200;"), {}, "line 3.*'1,200', which has two readings"),
        (LOG.replace(",", " "), {}, "cannot be read"),
        (LOG.replace(",20,", ",Bad Input,"), {}, r"line 3.*'flow' is 'Bad Input'.*na_values=\['', 'Bad Input'\]"),
        (LOG.replace(",20,", ",inf,"), {}, "line 3.*too large"),
        (LOG.replace("2.5", "2,5"), {}, "decimal commas"),
        (LOG.replace(".5", ",5"), {}, "decimal commas"),
        (with_column("flow", range(7)), {}, "2 columns 'flow'"),
        (LOG.replace("03-01 08:20", "soon"), {}, "line 4.*date_format="),
        (
            with_column("day", [f"{d}/2026" for d in ("01/01", "01/02", "01/03", "02/03", "03/03", "04/03", "05/03")]),
            {"time": "day"},
            "dayfirst=True",
        ),
        (with_column("unit", "abababa"), {"episode": "unit"}, "sort them by episode"),
        (LINES[0], {}, "no rows"),
        ("", {}, "none of the columns"),
        (LOG, {"obs": ["levle"]}, "no column 'levle', only 'time', 'batch', 'level'"),
        (LOG, {"obs": ["levle"], "action": "vlave"}, "no column 'levle' or 'vlave', only"),
        (LOG, {"rewards": "gain"}, "the key 'rewards'"),
        (LOG, {"terminated": "gain"}, "line 3.*neither true nor false"),
        (LOG, {"action": ["batch", "valve"]}, "some are words and some numbers"),
        (LOG, {"reward": lambda table: table["cost"]}, "no column 'cost'"),
        (LOG, {"reward": lambda table: table["gain"].sum()}, "one number for each of the 3 rows"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(text, columns, message):
    with pytest.raises(ValueError, match=message):
        load(text, COLUMNS | columns)


def test_a_table_needs_columns_and_only_a_table_takes_options():
    with pytest.raises(TypeError, match="Say what the table's columns are"):
        load(LOG, None)
    with pytest.raises(TypeError, match="'decimal' is no argument"):
        load_dataset({"obs": [1, 2], "action": [0, 1]}, decimal=",")
    with pytest.raises(ValueError, match="decimals"):
        load(LOG, decimals=",")


@pytest.mark.parametrize(
    ("old", "new", "missing", "expected"),
    [
        (",40,", ",,", "drop", "1>2 2>3c 5>6 6>7c"),
        (",40,1,", ",40,,", "drop", "1>2 2>3 3>4c 5>6 6>7c"),  # its observation still ends the step before
        (",4.5,", ",,", "hold", "1>2 2>3 3>3 3>5 5>6 6>7c"),
        (",1.5,", ",,", "hold", "2>3 3>4 4>5 5>6 6>7c"),
    ],
)
def test_empty_cells(old, new, missing, expected):
    assert steps(load(LOG.replace(old, new), PLAIN, missing=missing)) == expected


def test_no_value_is_held_across_a_cut():
    assert steps(load(LOG.replace(",4.5,", ",,"), missing="hold")) == "1>2 2>3c 6>7c"


def test_a_reward_function_finds_columns_in_any_case_and_may_look_ahead():
    columns = PLAIN | {"reward": lambda table: table["level"].shift(-1) - table.gain * table["flow"]}
    assert load(LOG.replace(LINES[0], LINES[0].title()), columns).reward[:2].tolist() == [2.5 - 10, 3.5 - 40]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("done", [0, 0, 1, 0, 0, 0, 1]),
        ("Timed out (truncated)", ["", "", "yes", "", "", "", ""]),
        ("gameOver", [0, 0, 1, 0, 0, 0, 1]),
        ("Episode No", [4, "", "", 5, "", "", ""]),
        ("trajectory", ["a", "", "", "b", "", "", ""]),
        ("termination cause", ["", "", "overflow", "", "", "", ""]),
    ],
)
def test_a_column_that_looks_like_an_end_is_named_or_ignored(name, values):
    text = with_column(name, values)
    with pytest.raises(ValueError, match="looks like the ends of episodes.*Name it in columns=.*ignore="):
        load(text, PLAIN)
    assert steps(load(text, PLAIN, ignore=[name])) == steps(load(LOG, PLAIN))
    if not re.search("done|termin|Over", name):  # it then agrees with the batches
        assert steps(load(text, PLAIN | {"episode": "batch"})) == "1>2 2>3c 4>5 5>6 6>7c"


def test_a_run_need_not_be_told_again_what_to_ignore():
    load(with_column("done", [0, 0, 1, 0, 0, 0, 1]), PLAIN, ignore="done")
    assert len(ding_like.load(ding_like.BCAgent("log.csv", columns=PLAIN, ignore="done").save("a.pt")).dataset) == 6


@pytest.mark.parametrize(("name", "values"), [("done", [0] * 7), ("last price", range(7)), ("first name", "abcabca")])
def test_a_column_that_only_sounds_like_an_end_needs_no_word(name, values):
    assert steps(load(with_column(name, values), PLAIN)) == steps(load(LOG, PLAIN))


@pytest.mark.parametrize(
    ("values", "space"),
    [
        ([40, 45, 50, 70, 60, 55, 0], gym.spaces.Box(40, 70, (1,))),
        ([1.0, 3, 2, 1, 1, 1, 1], gym.spaces.Discrete(3, start=1)),
        (["shut", "None", " Open", "open", "open", "shut", ""], gym.spaces.Discrete(3)),
    ],
)
def test_the_action_space_of_a_log(values, space):
    agent = ding_like.BCAgent(load(with_column("set", values), PLAIN | {"action": "set"}))
    assert agent.dataset.action_space == space


def test_words_follow_the_order_that_is_given():
    text = with_column("set", ["shut", "open"] * 3 + ["shut"])
    columns = {"obs": "level", "action": "set", "words": {"set": ["shut", "half", "open"]}}
    assert load(text, columns, env=Counting(action_space=gym.spaces.Discrete(3))).action.tolist() == [0, 2] * 3
    with pytest.raises(ValueError, match="line 3.*'open', which is none of its words"):
        load(text, columns | {"words": {"set": ["shut"]}})


def test_names_and_words_reach_act_the_checkpoint_and_the_export():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"Level": rng.normal(size=300), "mode": rng.choice(["day", "night"], 300)})
    frame["pump"] = np.where(frame["Level"] > 0, "off", np.where(frame["mode"] == "day", "fast", "slow"))
    agent = ding_like.BCAgent(
        frame, columns={"obs": ["level", "mode"], "action": "pump"}, cfg={"policy.compile": False}
    )
    agent.train(150)
    loaded = ding_like.load(agent.best.save("pump.pt"))
    assert loaded.act({"mode": "Night", "level": -1, "note": "x"}) == "slow" and loaded.act([-1, 1, 0]) == 0
    assert loaded.act(frame.iloc[0]) == loaded.act(next(frame.itertuples())) == loaded.act(frame)[0]
    assert np.mean(loaded.act(frame) == frame["pump"]) > 0.9
    for row, message in [({"level": 1}, "no column 'mode'"), ({"level": 1, "mode": "noon"}, "one of .'day', 'night'.")]:
        with pytest.raises(ValueError, match=message):
            loaded.act(row)

    expected = {"obs": ["level", "mode"], "action": ["pump"]}
    expected["words"] = {"mode": ["day", "night"], "pump": ["fast", "off", "slow"]}
    expected["unordered"] = ["mode", "pump"]
    notes = {"column_names": ""}
    torch.export.load(loaded.export("pump.pt2"), extra_files=notes)
    metadata = onnxruntime.InferenceSession(loaded.export("pump.onnx")).get_modelmeta().custom_metadata_map
    assert json.loads(notes["column_names"]) == json.loads(metadata["column_names"]) == expected


def test_only_cloning_does_without_rewards():
    data = load(LOG, {"obs": "level", "action": "valve"})
    with pytest.raises(ValueError, match="IQL needs rewards"):
        ding_like.IQLAgent(data)
    with pytest.raises(ValueError, match="SAC needs rewards"):
        ding_like.SACAgent(env=Counting(action_space="continuous")).train(8, demonstrations=data)


def test_a_run_reads_its_table_again_as_it_did():
    load(LOG.replace(",", ";").replace(".", ","), decimal=",")
    ding_like.IQLAgent("log.csv", columns=COLUMNS, decimal=",", cfg=SMALL).train(2)
    assert ding_like.load("log-IQL").train(2).train_iter == 4
    Path("log.csv").rename("moved.csv")
    assert len(ding_like.load("log-IQL", dataset="moved.csv").dataset) == 4

    columns = COLUMNS | {"reward": lambda table: table["level"]}
    ding_like.IQLAgent("moved.csv", columns=columns, decimal=",", cfg=SMALL).train(2)
    with pytest.raises(ValueError, match="Pass it again"):
        ding_like.load("moved-IQL").train(2)
    assert ding_like.load("moved-IQL", dataset=load_dataset("moved.csv", columns=columns, decimal=",")).train(2)


TWO_BATCHES = {"x": [1, 2, 3, 100, 101, 102], "u": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], "batch": list("aaabbb")}
SHORT = {"obs": "x", "action": "u", "episode": "batch"}


def rewards(function, columns=SHORT, missing=None, **more):
    frame = pd.DataFrame(TWO_BATCHES | more)
    return load_dataset(frame, columns=columns | {"reward": function}, missing=missing).reward.tolist()


def test_a_reward_function_reads_no_row_of_another_episode():
    ending = SHORT | {"terminated": "end"}
    assert rewards(lambda log: log.x.shift(-1).fillna(-9), ending, end=[0, 0, 1] * 2) == [2, 3, -9, 101, 102, -9]
    assert rewards(lambda log: log.x.diff().fillna(0)) == [0, 1, 0, 1]
    assert rewards(lambda log: log.x.diff(), missing="drop") == [1, 1]
    assert rewards(lambda log: log.x.rolling(2, min_periods=1).sum()) == [1, 3, 100, 201]
    assert rewards(lambda log: log.x.ewm(alpha=0.5, adjust=False).mean()) == [1, 1.5, 100, 100.5]
    assert rewards(lambda log: log.x - log.x.max()) == [-2, -1, -2, -1]
    with pytest.raises(ValueError, match="3 rows of the episode.*add a column"):
        rewards(lambda log: np.arange(6))


def test_a_reward_function_may_index_its_series_by_a_column():
    assert rewards(lambda log: log.set_index("x").index.to_series(), missing="drop") == [1, 2, 100, 101]


def test_a_reward_function_may_reorder_its_rows():
    assert rewards(lambda log: log.x.sort_values(ascending=False)) == [1, 2, 100, 101]


def test_a_reward_function_gets_one_spelling_and_may_give_a_series_of_its_own():
    assert rewards(lambda log: log.u == "fast", u=["fast", "Fast", "off", "fast ", "off", "off"]) == [1, 1, 1, 0]
    assert load(LOG, PLAIN | {"reward": lambda log: pd.Series(list(log.gain))}).reward.tolist() == [1, 2, 3, 4, 5, 6]


def test_a_new_series_of_rewards_has_two_readings_if_the_newest_row_is_first():
    frame, columns = pd.DataFrame({"t": [3, 2, 1], "x": [3, 2, 1], "u": 0.5}), XU | {"time": "t"}
    with pytest.raises(ValueError, match="must keep the index"):
        load_dataset(frame, columns=columns | {"reward": lambda log: pd.Series(list(log.x))})
    assert load_dataset(frame, columns=columns | {"reward": lambda log: log.x}).reward.tolist() == [1, 2]


def test_a_last_row_with_only_the_final_observation_ends_the_row_above():
    text = "x,u,r,end\n1,.1,0,0\n2,.2,5,0\n3,,,1\n7,.3,1,0\n8,,,1\n"
    data = load(text, {"obs": "x", "action": "u", "reward": "r", "terminated": "end"})
    assert steps(data) == "1>2 2>3t 7>8t" and data.reward.tolist() == [0, 5, 1]


def test_an_empty_episode_cell_continues_the_one_above_also_if_the_newest_row_is_first():
    text = "t,batch,x,u\n6,B,13,.1\n5,,12,.2\n4,,11,.1\n3,A,3,.2\n2,,2,.1\n1,,1,.2\n"
    assert steps(load(text, SHORT | {"time": "t"})) == "1>2 2>3c 11>12 12>13c"


def test_losing_many_rows_gets_a_notice(caplog):
    frame = pd.DataFrame({"x": np.arange(20), "u": np.arange(20) / 7, "batch": [0] * 5 + [1, 0] * 5 + [1] * 5})
    assert len(load_dataset(frame, columns=SHORT)) == 8 and "12 of the table's 20 rows give no" in caplog.text


def test_options_of_cells_serve_a_frame_and_parquet():
    frame = pd.DataFrame({"x": ["1,5", "2,5"], "u": [0.1, 0.2], "t": ["01/02/2026 23:00", "02/02/2026 00:00"]})
    frame.to_parquet("log.parquet")
    for source in (frame, "log.parquet"):
        data = load_dataset(source, columns={"obs": "x", "action": "u", "time": "t"}, decimal=",", dayfirst=True)
        assert data.next_obs.tolist() == [[2.5]]
    with pytest.raises(TypeError, match="action_space is an argument of load_dataset"):
        ding_like.BCAgent(frame, columns=SHORT, action_space=gym.spaces.Box(0, 1))


def test_words_that_are_numbers_go_by_their_value():
    frame = pd.DataFrame({"gear": [1, 2, 3], "u": [0.0, 0.5, 1.0]})
    columns = {"obs": "gear", "action": "u", "words": {"gear": [1, 2, 3], "u": [0, 0.5, 1]}}
    agent = ding_like.BCAgent(frame, columns=columns)
    assert agent.dataset.action.tolist() == [0, 1] and agent.act(frame.iloc[2]) == agent.act({"gear": 3})


PUMPING = pd.DataFrame({"a": [1, 2, 3, 4], "b": [5, 6, 7, 8], "u": ["on", "off", "on", "off"], "r": 1})
UNORDERED = {"obs": ["a", "b"], "action": "u", "reward": "r"}
PUMP = UNORDERED | {"words": {"u": ["off", "on"]}}


class Pump(Counting):
    def __init__(self, options=2):
        super().__init__(action_space=gym.spaces.Discrete(options))
        self.observation_space = gym.spaces.Box(0, 9, (2,))

    def observe(self):
        return np.float32([self.count, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [({"obs": ["b", "a"]}, "Give that order"), ({"words": {"u": ["on", "off"]}}, "learned with the words")],
)
def test_a_further_table_must_agree_with_what_the_agent_has_learned_from(change, message):
    path = ding_like.BCAgent(PUMPING, columns=PUMP).save("first.pt")
    other = load_dataset(PUMPING, columns=PUMP | change)
    with pytest.raises(ValueError, match=message):
        ding_like.BCAgent(other, policy_state_dict=path)
    online = ding_like.DQNAgent(env=Pump(), policy_state_dict=path)
    with pytest.raises(ValueError, match=message):
        online.train(1, demonstrations=other)


def test_words_meet_an_env_only_in_a_stated_order():
    data = load_dataset(PUMPING, columns=UNORDERED)
    saved = ding_like.BCAgent(data).save("first.pt")
    for meet in (
        lambda: load_dataset(data, env=Pump()),
        lambda: ding_like.BCAgent(data, env=Pump()),
        lambda: ding_like.load(saved, env=Pump()),
        lambda: ding_like.DQNAgent(env=Pump(), policy_state_dict=saved),
        lambda: ding_like.DQNAgent(env=Pump()).train(1, demonstrations=data),
    ):
        with pytest.raises(ValueError, match=r"no stated order.*columns\['words'\]"):
            meet()
    with pytest.raises(ValueError, match=r"columns\['words'\]"):  # Parquet lists them in the order that they appear
        load_dataset(PUMPING.astype({"u": pd.CategoricalDtype(["on", "off"])}), columns=UNORDERED, env=Pump())
    ordered = PUMPING.astype({"u": pd.CategoricalDtype(["on", "off"], ordered=True)})
    assert load_dataset(ordered, columns=UNORDERED, env=Pump()).action.tolist() == [0, 1, 0]


def test_an_env_with_more_options_than_the_log_has_words_is_refused():
    with pytest.raises(ValueError, match="List a word for each of its options"):
        load_dataset(PUMPING, columns=PUMP, env=Pump(3))
    with pytest.raises(ValueError, match=r"load_dataset\(table, env="):
        ding_like.DQNAgent(env=Pump(3), policy_state_dict=ding_like.BCAgent(PUMPING, columns=PUMP).save("first.pt"))


def test_a_csv_file_is_read_whatever_the_engine():
    pd.DataFrame(TWO_BATCHES).to_csv("log.csv", index=False)
    for engine in ("c", "python", "pyarrow"):
        assert load_dataset("log.csv", columns=SHORT | {"reward": "x"}, engine=engine).reward.tolist() == [
            1,
            2,
            100,
            101,
        ]


XU = {"obs": "x", "action": "u"}


def column_file(name, cells, sep=";"):
    """With ``x``, which counts the rows unless it is that column."""
    columns = {"x": range(len(cells)), "u": np.arange(len(cells)) % 3} | {name: cells}
    return pd.DataFrame(columns).to_csv(sep=sep, index=False)


@pytest.mark.parametrize(
    ("cells", "sep"),
    [
        (["1.234,5", "(2,25)", "1.000"], ";"),
        (["1\u00a0234,5", "2,25-", "1 000"], "\t"),
        (["1,234.5", "\u22122.25", "1,000"], ","),
        (["$1,234.50", "($2.25)", "1e3"], ","),
    ],
)
def test_numbers_as_people_write_them(cells, sep):
    assert load(column_file("x", [*cells, "0"], sep), XU).obs.ravel().tolist() == [1234.5, -2.25, 1000]


def test_three_digits_after_a_comma():
    assert load(column_file("x", ["1,250", "2,500"]), XU).obs.tolist() == [[1.25]]
    with pytest.raises(ValueError, match="two readings"):
        load(column_file("x", ["1,250", "2,500"], ","), XU)
    assert load(column_file("x", ["1,250", "2,500"], ","), XU, thousands=",").obs.tolist() == [[1250]]


def test_a_list_in_a_further_column_does_not_make_points_marks_of_thousands():
    text = "x;u;alarms\n1.500;1;1,2\n2.250;2;\n"
    with pytest.raises(ValueError, match="two readings"):
        load(text, XU)
    assert [load(text, XU, decimal=mark).obs.item() for mark in ".,"] == [1.5, 1500]


def test_a_short_year_may_come_first():
    text, columns = column_file("t", ["26-03-01 22:00", "26-03-01 23:00", "26-03-02 00:00", "26-03-02 01:00"]), XU
    with pytest.raises(ValueError, match="date_format="):
        load(text, columns | {"time": "t"})
    assert steps(load(text, columns | {"time": "t"}, date_format="%y-%m-%d %H:%M")) == "0>1 1>2 2>3c"


def test_a_folder_of_parquet_files_that_is_partitioned_by_episode():
    pd.DataFrame(TWO_BATCHES).to_parquet("log", partition_cols=["batch"])
    assert steps(load_dataset("log", columns=SHORT)) == "1>2 2>3c 100>101 101>102c"


@pytest.mark.parametrize(
    "times",
    [
        "02/28  23:00:00|02/28  24:00:00|03/01  01:00:00|03/01  05:00:00|03/01  06:00:00",
        "13.03.2026 23:00|14.03.2026|14.03.2026 01:00|14.03.2026 05:00|14.03.2026 06:00",
        "3/13/26 11:00 PM|3/14/26 12:00 AM|3/14/26 1:00 AM|3/14/26 12:00 PM|3/14/26 1:00 PM",
        "31 Mar 2026 23:00|1 Apr 2026 00:00|1 Apr 2026 01:00|2 Apr 2026 02:00|2 Apr 2026 03:00",
        "Mar 31 23:00:00|Apr  1 00:00:00|Apr  1 01:00:00|Apr  2 02:00:00|Apr  2 03:00:00",
        "29/03/2026 00:00+01:00|29/03/2026 01:00+01:00|29/03/2026 03:00+02:00|29/03/2026 09:00Z|29/03/2026 10:00Z",
        "2026-03-13 08:00:00,5|2026-03-13 08:00:01|2026-03-13 08:00:01,5|2026-03-13 08:00:03|2026-03-13 08:00:03,5",
        "0 days 23:00:00|1 days 00:00:00|1 days 01:00:00|2 days 02:00:00|2 days 03:00:00",
        "23:00:00|1 day, 0:00:00|1 day, 1:00:00|2 days, 2:00:00|2 days, 3:00:00",
        "23:00|24:00|25:00|50:00|51:00",
        "23:50|00:00|00:10|03:00|03:10",
        "202603130850|202603130900|202603130910|202603131000|202603131010",
        "0,5|1|1,5|4|4,5",
        "5 s|10 s|15 s|60 s|65 s",
    ],
)
def test_times_as_loggers_write_them(times):
    assert steps(load(column_file("t", times.split("|")), XU | {"time": "t"})) == "0>1 1>2c 3>4c"


def test_a_date_and_a_time_in_two_columns_and_a_stated_format():
    text = "day,t,x,u\n13.3.2026,23:50,0,1\n14.3.2026,00:00,1,2\n,00:10,2,1\n15.3.2026,00:20,3,1\n,00:30,4,1\n"
    columns = XU | {"time": ["day", "t"]}
    assert steps(load(text, columns)) == steps(load(text, columns, date_format="%d.%m.%Y %H:%M")) == "0>1 1>2c 3>4c"


@pytest.mark.parametrize("mark", ["NA", "#N/A", "nan", "NULL"])
def test_a_missing_value_is_no_word_unless_it_is_listed(mark):
    text = column_file("u", ["open", "None", mark, "open", "open"])
    data = load(text, XU, missing="drop")
    assert data.column_names.words == {"u": ["None", "open"]} and steps(data) == "0>1 1>2c 3>4c"
    assert load(text, XU | {"words": {"u": ["open", "None", mark]}}).action.tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize("order", [["t", "x", "u"], ["t", "u", "x"], ["x", "u", "t"]])
def test_no_cut_of_the_last_line_gives_a_value(order):
    log = {"t": [f"08:{n}0" for n in range(5)], "x": np.arange(5) + 10.25, "u": ["open", "shut"] * 2 + ["open"]}
    text = pd.DataFrame(log)[order].to_csv(index=False)
    for size in range(len(text) - 17, len(text)):
        data = load(text[:size], XU | {"time": "t"}, missing="drop")
        assert data.next_obs.ravel().tolist() in ([11.25, 12.25, 13.25], [11.25, 12.25, 13.25, 14.25])
        assert data.column_names.words == {"u": ["open", "shut"]}
    assert len(data) == 4  # only the line's end is missing


@pytest.mark.parametrize(("usual", "outcome"), [([0] * 4, 5), ([-1] * 4, 1), ([-0.1, -0.2, -0.1, -0.3], 20)])
def test_an_outcome_in_the_last_row_is_not_dropped(usual, outcome):
    frame = pd.DataFrame({"x": range(10), "u": 0.5, "batch": list("aaaaabbbbb"), "r": [*usual, outcome] * 2})
    columns = SHORT | {"reward": "r"}
    with pytest.raises(ValueError, match=r"'r' has outcomes.*'terminated'.*ignore=\['r'\]"):
        load_dataset(frame, columns=columns)
    assert len(load_dataset(frame, columns=columns, ignore="r")) == 8
    for action in (0.5, [0.5, 0.5, 0.5, 0.5, None] * 2):  # the last row is a step, or only the final observation
        summary = load_dataset(frame.assign(u=action), columns=columns | {"terminated": "batch"}).summary()
        assert summary.terminated == 2 and summary.returns == pytest.approx(sum(usual) + outcome)


def test_a_rare_cost_in_a_last_row_is_no_outcome():
    frame = pd.DataFrame({"x": range(40), "u": 0.5, "batch": np.arange(40) // 20, "r": 0})
    frame.loc[[3, 5, 19], "r"] = -1
    assert load_dataset(frame, columns=SHORT | {"reward": "r"}).reward.sum() == -2


@pytest.mark.parametrize("cell", [np.array, list, str, lambda row: str(np.array(row)), lambda row: repr(tuple(row))])
def test_vectors_in_cells(cell):
    rows = [[1.0, 2.0], [3.0, -4.5], [5.0, 6.0]]
    table = pd.DataFrame({"x": map(cell, rows), "mode": list("aba"), "u": [cell(row[::-1]) for row in rows]})
    columns = {"obs": ["x", "mode"], "action": "u", "reward": lambda log: np.stack(log.x).sum(1)}
    data = load_dataset(table, columns=columns)
    assert data.obs.tolist() == [[1, 2, 1, 0], [3, -4.5, 0, 1]] and data.action.tolist() == [[2, 1], [-4.5, 3]]
    assert data.reward.tolist() == [3, -1.5]
    agent = ding_like.BCAgent(data)
    assert np.allclose(agent.act(table)[:2], agent.act(data.obs))
    with pytest.raises(ValueError, match="'x' must be 2 numbers"):
        agent.act({"x": 1, "mode": "a"})
    with pytest.raises(ValueError, match="row 1.*no vector of 3 numbers"):
        load_dataset(table.assign(x=[cell([1.0, 2, 3]), cell([1.0, 2]), None]), columns=XU)


def test_vectors_of_flags_and_a_missing_vector():
    data = load(column_file("u", ["[True, False]", "NA", "[False, False]", "[True, True]"]), XU, missing="drop")
    assert data.action.tolist() == [[1, 0], [0, 0]]


def test_a_folder_in_lerobots_layout():
    for folder in ("robot/meta", "robot/data/chunk-0"):
        Path(folder).mkdir(parents=True)
    Path("robot/meta/info.json").write_text("{}")
    pd.DataFrame({"task": ["push"]}).to_parquet("robot/meta/tasks.parquet")
    for n in (10, 2):
        log = {"x": [[n, 0], [n + 1, 0], [n + 2, 0]], "u": [[0.5, 1]] * 3, "episode_index": n, "r": [[1], [2], [3]]}
        pd.DataFrame(log).to_parquet(f"robot/data/chunk-0/episode_{n}.parquet")
    for columns in (XU, XU | {"episode": "episode_index", "reward": "r"}):
        assert steps(data := load_dataset("robot", columns=columns)) == "2>3 3>4c 10>11 11>12c"
    assert data.reward.tolist() == [1, 2, 1, 2]
    assert list(ding_like.BCAgent(data, cfg=SMALL).report().deviation) == ["u[0]", "u[1]"]


def test_a_controller_picks_among_the_few_settings_of_its_log():
    level = np.linspace(0, 1, 90, endpoint=False)
    frame = pd.DataFrame({"x": level, "fan": np.repeat([0, 35, 100], 30), "valve": level})
    agent = ding_like.BCAgent(frame, columns={"obs": "x", "action": ["fan", "valve"]}, cfg={"policy.compile": False})
    agent.train(100)
    actions = ding_like.load(agent.save("fan.pt")).act(frame)
    assert set(actions[:, 0]) == {0, 35, 100} and np.mean(actions[:, 0] == frame.fan) > 0.8
    assert len(set(actions[:, 1])) > 50
    exported = torch.export.load(agent.export("fan.pt2")).module()
    assert np.allclose(exported(torch.tensor(level[:, None]).float()), actions, atol=1e-5)


@pytest.mark.parametrize("marks", [",.", ";,"])
def test_episodes_whose_ids_are_equal_only_as_numbers_stay_apart(marks):
    text = "x,u,Batch\n1,0.1,1.1\n2,0.2,\n3,0.3,1.10\n4,0.4,1.10\n".translate(str.maketrans(",.", marks))
    data = load(text, SHORT)
    assert (data.obs.tolist(), data.next_obs.tolist()) == ([[1], [3]], [[2], [4]])


@pytest.mark.parametrize("sep", [" ", "\t"])
def test_a_header_that_lacks_the_first_name_or_the_last_is_asked_about(sep):
    text = "x u batch\n1 7 0 a\n2 8 0 a\n3 9 0 a\n".replace(" ", sep)
    with pytest.raises(ValueError, match="index_col=0.*usecols="):
        load(text, SHORT, "log.txt")
    assert load(text, SHORT, "log.txt", index_col=0).obs.tolist() == [[7], [8]]  # R's unquoted names of rows
    assert load(text, SHORT, "log.txt", usecols=[0, 1, 2]).obs.tolist() == [[1], [2]]


def test_a_last_row_that_begins_with_a_word_is_asked_about():
    text = "step,x,u,batch\n1,7,0.1,a\n2,8,0.2,a\n3,9,0.3,a\nfinal,10,0.4,a\n\n"
    with pytest.raises(ValueError, match="begins 'final'.*skipfooter=2"):
        load(text, SHORT)
    assert [len(load(text, SHORT, skipfooter=rows)) for rows in (0, 2)] == [3, 2]


def test_no_file_of_a_folder_is_read_twice_passed_over_or_joined_to_another():
    Path("logs/.ipynb_checkpoints").mkdir(parents=True)
    for name, first in (("a", 1), ("b", 4), (".ipynb_checkpoints/a-checkpoint", 1)):
        pd.DataFrame({"x": first + np.arange(3), "u": 0.5, "batch": 0}).to_csv(f"logs/{name}.csv", index=False)
    assert steps(load_dataset("logs", columns=SHORT)) == "1>2 2>3c 4>5 5>6c"
    assert steps(load_dataset("logs", columns=SHORT | {"time": "x"})) == "1>2 2>3 3>4 4>5 5>6c"
    pd.read_csv("logs/a.csv").to_parquet("logs/c.parquet")
    with pytest.raises(ValueError, match="either Parquet files or CSV.*some of each"):
        load_dataset("logs", columns=SHORT)
