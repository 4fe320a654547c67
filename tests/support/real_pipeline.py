"""A random pipeline with the habits of real ones, and a model of what its tables really hold.

The model shares no code with the product. It knows which cells are wrong: a cell is a table, a
day and a part of that day, such as a country.
"""

from dataclasses import dataclass, field
from datetime import timedelta

from tests.events.builders import job_type
from tests.support.world import NAMESPACE, at, dataset, day, event, project

PARTS = ("de", "us")
IN_PARTS = ("keys below", "keys above", "subset", "writers", "mapped")
DAILY = ("plain", "overwrite", "dated table", "dated folder", "dated job", "filling", *IN_PARTS)
WHOLE = ("full", "swapped", "filters")
TASK, DAG = job_type("AIRFLOW", "TASK"), job_type("AIRFLOW", "DAG")


@dataclass
class Table:
    stem: str
    habit: str
    inputs: list["Table"] = field(default_factory=list)
    lookback: int = 0

    @property
    def name(self):
        if self.habit == "dated table":
            return f"{self.stem}_{{date}}"
        return f"/{self.stem}" if self.habit.startswith(("keys", "dated folder")) else self.stem

    @property
    def parts(self):
        return PARTS if self.habit in IN_PARTS else ("all",)

    def job(self, number, part):
        if self.habit == "dated job":
            return f"build.{self.stem}.{at(number):%Y%m%d}"
        return f"build.{self.stem}" + (f".{part}" if self.habit == "writers" else "")

    def spelled(self, number, part, **facts):
        """As its producer names one cell of it."""
        date, name = at(number), self.name
        if self.habit == "overwrite":
            facts["lifecycleStateChange"] = {"lifecycleStateChange": "OVERWRITE"}
        elif self.habit == "subset":
            partition = {"dimensions": {"dt": f"{date:%F}", "country": part}}
            facts["subset"] = {"outputCondition": {"partitions": [partition]}}
        spellings = {
            "keys below": f"{name}/dt={date:%F}/country={part}",
            "keys above": f"{name}/country={part}/dt={date:%F}",
            "dated table": f"{self.stem}_{date:%Y%m%d}",
            "dated folder": f"{name}/{date:%Y/%m/%d}",
            "swapped": f"{name}_new",
        }
        return dataset(spellings.get(self.habit, name), **facts)


class Pipeline:
    """Only `raw` is checked. A customer reads the last table."""

    def __init__(self, make_world, rng):
        self.rng = rng
        self.raw = Table("raw", rng.choice(DAILY))
        self.tables = [self.raw]
        for number in range(3):
            inputs = rng.sample(self.tables, min(len(self.tables), rng.choice((1, 1, 2))))
            habit, lookback = rng.choice(DAILY + WHOLE), rng.choice((0, 0, 1))
            self.tables.append(Table(f"t{number}", habit, inputs, lookback))
        self.served = self.tables[-1]
        self.wrong, self.ever_wrong = set(), set()
        self.days = range(0)
        contract = {"name": self.raw.name, "null_rate": {"columns": {"email": "1%"}}}
        jobs = [{"name": f"build.{t.stem}*", "lookback": f"{t.lookback}d"} for t in self.tables]
        self.world = make_world(project(contract, reads=[self.served.name], jobs=jobs))

    def night(self, number, spoiled=()):
        """`spoiled` are the parts of that day of `raw` that come with nulls."""
        self.days = range(number + 1)
        if self.raw.habit == "filling":
            self.world.until(at(number, "12:00"))
            self.run(self.raw, number, "all", spoil=bool(spoiled) and self.rng.random() < 0.5)
        self.world.until(at(number + 1, "01:00"))
        for table in self.tables:
            for part in self.rng.sample(table.parts, len(table.parts)):
                self.run(table, number, part, spoil=table is self.raw and part in spoiled)

    def run(self, table, number, part, *, spoil=False):
        is_whole = table.habit in WHOLE
        read = self.days if is_whole else range(number - table.lookback, number + 1)
        cell = table.stem, None if is_whole else number, part
        if spoil or any(self.is_wrong(source, read) for source in table.inputs):
            self.wrong.add(cell)
            self.ever_wrong.add(cell)
        else:
            self.wrong.discard(cell)
        self._report(table, number, part, ["COMPLETE"], spoil=spoil)
        if table.habit == "swapped":
            self._rename(table, table.name, f"{table.name}_old")
            self._rename(table, f"{table.name}_new", table.name)

    def pretend(self, table, number, part):
        """Something that looks like a good rewrite of that cell, and changes no row."""
        how = self.rng.choice(("fails", "alters", "skips"))
        if how == "fails":
            self._report(table, number, part, ["FAIL", "COMPLETE"])
        elif how == "alters":
            output, sql = table.spelled(number, part), "alter table t add column note text"
            facets = {"window": day(number), "job_facets": TASK | {"sql": {"query": sql}}}
            self._send("COMPLETE", "migrate", self.world.new_run(), [], [output], **facets)
        else:
            dag, (_, _, task) = self.world.new_run(), table.job(number, part).partition(".")
            parent = {"run": {"runId": dag}}
            self._report(table, number, part, ["COMPLETE"], is_measured=False, parent=parent)
            states = {"tasksState": {task: "skipped"}}
            self._send("COMPLETE", "build", dag, job_facets=DAG, airflowState=states)

    def is_wrong(self, table, days):
        return any(stem == table.stem and n in (None, *days) for stem, n, _ in self.wrong)

    def _report(self, table, number, part, ends, *, spoil=False, is_measured=True, **facets):
        facts, job_facets = {}, dict(TASK)
        if table is self.raw and is_measured:
            facts = {"rows": 1000, "nulls": {"email": 400 if spoil else 10}}
        if table.habit == "filters":
            # Its column lineage names only what it selects.
            facts["lineage"] = {"total": [f"{source.name}:amount" for source in table.inputs]}
            tables = ", ".join(f'"{source.name}"' for source in table.inputs)
            query = f"select sum(amount) as total from {tables} where email like '%@%'"
            job_facets["sql"] = {"query": query}
        if table.habit == "mapped":
            facets["airflow"] = {"taskInstance": {"map_index": PARTS.index(part)}}
        if table.habit not in WHOLE:
            facets["window"] = day(number)
        facets["job_facets"] = job_facets
        job, run = table.job(number, part), self.world.new_run()
        inputs = [source.name for source in table.inputs]
        self._send("START", job, run, inputs, [table.spelled(number, part)], **facets)
        for kind in ends:
            self._send(kind, job, run, inputs, [table.spelled(number, part, **facts)], **facets)

    def _rename(self, table, old, new):
        before = {"namespace": NAMESPACE, "name": old}
        change = {"lifecycleStateChange": "RENAME", "previousIdentifier": before}
        output = dataset(new, lifecycleStateChange=change)
        self._send("COMPLETE", f"swap.{table.stem}", self.world.new_run(), [], [output])

    def _send(self, kind, job, run, reads=(), writes=(), **facets):
        time = self.world.now + timedelta(seconds=20)
        self.world.send(event(kind, job, run, time, reads, writes, **facets))
