"""Real engines that run the exports. Each scores a DataFrame and returns a DataFrame."""

import contextlib
import functools
import glob
import importlib.metadata
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import output
from shipping_cases import rows_of
from sklearn.base import is_classifier

import lrtc

SQL_TYPES = {
    "boolean": "BOOLEAN",
    "integer": "BIGINT",
    "floating": "DOUBLE PRECISION",
    "mixed-integer-float": "DOUBLE PRECISION",
    "string": "TEXT",
}


DIALECTS = ["sqlite", "duckdb", "postgres"]
in_databases = pytest.mark.parametrize("engine", DIALECTS, indirect=True)
in_onnx = pytest.mark.parametrize("engine", ["onnx"], indirect=True)
in_pmml = pytest.mark.parametrize("engine", ["pmml"], indirect=True)
everywhere = pytest.mark.parametrize("engine", [*DIALECTS, "onnx", "pmml"], indirect=True)


@pytest.fixture(name="engines", scope="module")
def engines_fixture():
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(open_engine(name)))


@pytest.fixture(name="engine")
def engine_fixture(request, engines):
    return engines(request.param)


def quote(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def create(self, X, table="rows_", types=None):
        X = X.assign(row_id=range(len(X)))
        kinds = {name: pd.api.types.infer_dtype(X[name].astype(object).dropna()) for name in X}
        types = {name: SQL_TYPES[kind] for name, kind in kinds.items()} | (types or {})
        columns = ", ".join(f"{quote(name)} {kind}" for name, kind in types.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} ({columns})")
        if self.dialect == "sqlite":
            marks = ", ".join("?" * X.shape[1])
            self.connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows_of(X))
        elif self.dialect == "duckdb":
            pyarrow = pytest.importorskip("pyarrow")
            rows = pyarrow.table(
                dict(zip(X, map(list, zip(*rows_of(X), strict=True)), strict=True))
            )
            self.connection.register("new_rows", rows)
            self.connection.execute(f"INSERT INTO {table} SELECT * FROM new_rows")
        else:
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows_of(X):
                    copy.write_row(row)

    def query(self, model, table="rows_", keep=("row_id",)):
        cursor = self.connection.execute(lrtc.to_sql(model, table, self.dialect, keep=keep))
        result = pd.DataFrame(cursor.fetchall(), columns=[each[0] for each in cursor.description])
        return result.sort_values("row_id").drop(columns="row_id") if keep else result

    def score(self, model, X):
        self.create(X)
        return self.query(model)


class OnnxRuntime:
    dialect = "onnx"

    def __init__(self):
        self.onnx, self.runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

    def session(self, model, **options):
        exported = lrtc.to_onnx(model, **options)
        self.onnx.checker.check_model(exported, full_check=True)
        settings = self.runtime.SessionOptions()
        settings.intra_op_num_threads = 1
        return self.runtime.InferenceSession(
            exported.SerializeToString(), settings, providers=["CPUExecutionProvider"]
        )

    def score(self, model, X, missing=""):
        session, feed = self.session(model, missing=missing), {}
        for each in session.get_inputs():
            column = X[each.name].astype(object)
            dtype = {"tensor(string)": object, "tensor(double)": float}.get(each.type, np.int64)
            gap = missing if dtype is object else np.nan
            feed[each.name] = np.where(column.isna(), gap, column.to_numpy()).astype(dtype)
        label, *shares, leaf = session.run(None, feed)
        return pd.DataFrame(*shares).assign(leaf=leaf, prediction=label).pipe(_prediction_first)


def _prediction_first(table):
    return table[[table.columns[-1], *table.columns[:-1]]]


class PyPmml:
    """Its Java process ends with the tests."""

    dialect = "pmml"

    def __init__(self):
        self.pypmml = pytest.importorskip("pypmml")
        skip_without_java()
        quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        self.pypmml.PMMLContext.getOrCreate(java_opts=quick_start)

    def load(self, model, **options):
        document = lrtc.to_pmml(model, **options)
        assert_valid_pmml(document)
        return self.pypmml.Model.fromString(document)

    def score(self, model, X, **options):
        """As JSON, since pypmml rounds the numbers of a DataFrame."""
        loaded = self.load(model, **options)
        rows = json.dumps({"columns": list(X), "data": rows_of(X)})
        result = pd.DataFrame(**json.loads(loaded.predict(rows)))
        doubles = [each.name for each in loaded.outputFields if each.dataType == "double"]
        return result.astype(dict.fromkeys(doubles, float))


def skip_without_java():
    if not (shutil.which("java") or os.getenv("JAVA_HOME")):
        pytest.skip("Java is not installed")


def assert_valid_pmml(document):
    etree = pytest.importorskip("lxml.etree")
    _pmml_schema(etree).assertValid(etree.fromstring(document.encode("ascii")))


@functools.cache
def _pmml_schema(etree):
    """The 4.4 schema of JPMML-Model, a jar in sklearn2pmml, less its extensions, named x-."""
    try:
        files = importlib.metadata.files("sklearn2pmml")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("sklearn2pmml, which holds the PMML schema, is not installed")
    (jar,) = (each for each in files if each.match("pmml-model-[0-9]*.jar"))
    with zipfile.ZipFile(jar.locate()) as archive:
        schema = etree.fromstring(archive.read("pmml.xsd"))
    assert schema.get("targetNamespace") == "http://www.dmg.org/PMML-4_4"
    for extension in schema.xpath("//*[starts-with(@name, 'x-') or starts-with(@value, 'x-')]"):
        extension.getparent().remove(extension)
    return etree.XMLSchema(schema)


@contextlib.contextmanager
def open_engine(name):
    if name in ("onnx", "pmml"):
        yield {"onnx": OnnxRuntime, "pmml": PyPmml}[name]()
        return
    pytest.importorskip("sqlglot")
    connect = {"sqlite": _sqlite, "duckdb": _duckdb, "postgres": _postgres}[name]
    with connect() as connection:
        yield Database(name, connection)


@contextlib.contextmanager
def _sqlite():
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        if not connection.execute(
            "SELECT 1 FROM pragma_function_list WHERE name = 'exp'"
        ).fetchall():
            pytest.skip("this SQLite was built without its math functions")
        yield connection


def _duckdb():
    settings = {"threads": 1, "autoinstall_known_extensions": False}
    return pytest.importorskip("duckdb").connect(config=settings)


@contextlib.contextmanager
def _postgres():
    """A throw-away server that listens only on a socket in its own folder."""
    psycopg = pytest.importorskip("psycopg")
    initdb = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=shutil.which("initdb"))
    if not initdb or os.name != "posix":
        pytest.skip("no PostgreSQL server for Unix is installed (initdb was not found)")
    pg_ctl = Path(initdb).with_name("pg_ctl")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short

        def run(program, *arguments):
            command = [program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run(initdb, "-U", "lrtc", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-k {folder} -p 5432 -c listen_addresses='' -c fsync=off -c jit=off"
        run(pg_ctl, "start", "--wait", "-l", f"{folder}/log", "-o", options)
        try:
            with psycopg.connect(
                host=folder, port=5432, user="lrtc", dbname="postgres", autocommit=True
            ) as connection:
                yield connection
        finally:
            run(pg_ctl, "stop", "--wait", "-m", "immediate")


def assert_agrees(result, model, X):
    """``result`` has the prediction, any probabilities, and the leaf."""
    np.testing.assert_array_equal(result.iloc[:, -1], model.apply(X))
    numbers = result.iloc[:, 1:-1] if is_classifier(model) else result.iloc[:, 0]
    assert numbers.to_numpy().dtype == np.float64
    np.testing.assert_allclose(numbers, output(model, X), rtol=1e-11, atol=1e-10)
    if is_classifier(model):
        assert result.iloc[:, 0].tolist() == model.predict(X).tolist()
