"""Datasets from tables: CSV files as people save them, Parquet, and DataFrames."""

import json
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
        (LOG.replace(",", ";").replace(".", ","), {}, "line 2 of the table, 'level' is '1,5'.*decimal=','"),
        ("Plant 4\n\n" + LOG, {}, "line 3, below a title.*skiprows=2"),
        ("\n" + LOG.replace(",20,", ",,"), {}, "line 4 of the table, 'flow' is empty.*missing='drop'"),
        (LOG.replace(",20,", ",Bad Input,"), {}, r"line 3.*'flow' is 'Bad Input'.*na_values=\['', 'Bad Input'\]"),
        (LOG.replace(",20,", ",inf,"), {}, "line 3.*too large"),
        (LOG.replace("2.5", "2,5"), {}, "decimal commas"),
        (LOG.replace(".5", ",5"), {}, "decimal commas"),
        (with_column("flow", range(7)), {}, "2 columns 'flow'"),
        (with_column("é", range(7)).encode("cp1252"), {}, "encoding='cp1252'"),
        (LOG.replace("03-01 08:20", "soon"), {}, "line 4.*date_format="),
        (
            with_column("day", [f"{d}/2026" for d in ("01/01", "01/02", "01/03", "02/03", "03/03", "04/03", "05/03")]),
            {"time": "day"},
            "dayfirst=True",
        ),
        (with_column("unit", "abababa"), {"episode": "unit"}, "sort them by episode"),
        (LINES[0], {}, "no rows"),
        ("", {}, "none of the columns"),
        (LOG, {"obs": ["levle"]}, "no column 'levle'. It has 'time', 'batch', 'level'"),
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
    if "done" not in name and "termin" not in name:  # it then agrees with the batches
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
    for row, message in [({"level": 1}, "one entry 'mode'"), ({"level": 1, "mode": "noon"}, "one of .'day', 'night'.")]:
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


def test_a_reward_function_may_reorder_its_rows():
    assert rewards(lambda log: log.x.sort_values(ascending=False)) == [1, 2, 100, 101]


def test_a_reward_function_gets_one_spelling_and_may_give_a_series_of_its_own():
    assert rewards(lambda log: log.u == "fast", u=["fast", "Fast", "off", "fast ", "off", "off"]) == [1, 1, 1, 0]
    assert load(LOG, PLAIN | {"reward": lambda log: pd.Series(list(log.gain))}).reward.tolist() == [1, 2, 3, 4, 5, 6]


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
        with pytest.raises(ValueError, match=r"order of the alphabet.*columns\['words'\]"):
            meet()
    ordered = PUMPING.astype({"u": pd.CategoricalDtype(["on", "off"])})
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


@pytest.mark.parametrize("cell", [np.array, list, str])
def test_vectors_in_cells_do_not_become_words(cell):
    table = pd.DataFrame({"x": [0.1, 0.2, 0.3], "u": [cell([1.0, value]) for value in (0.5, -2.0, 0.5)]})
    with pytest.raises(ValueError, match="'u' is .*list of numbers"):
        load_dataset(table, columns={"obs": "x", "action": "u"})
