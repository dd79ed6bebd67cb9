"""Every public name has a complete docstring that agrees with the code, and its examples run."""

import ast
import doctest
import inspect
import re
import runpy
from functools import cached_property
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from conftest import ESTIMATORS
from numpydoc.docscrape import NumpyDocString, get_doc_object
from numpydoc.validate import validate

import lrtc
from lrtc._estimators.documenting import documented
from lrtc._explain.contributing import Contributions
from lrtc._explain.explanation import Explanation, Reason
from lrtc._model.records import FoldRecord
from lrtc._scorecard.card import Scorecard
from lrtc._uncertainty.resamples import Resamples

DOCS = Path(__file__).parents[2] / "docs"
RETURNED = [Contributions, Explanation, FoldRecord, Reason, Resamples, Scorecard]
# An extended summary and See Also are optional, and a summary follows the opening quotes.
OPTIONAL = {"ES01", "SA01", "GL01"}


def own_members(owner):
    """The public functions and properties that lrtc wrote, by name."""
    for name, member in inspect.getmembers(owner):
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        is_ours = inspect.isfunction(function) and function.__module__.startswith("lrtc")
        if is_ours and not name.startswith("_"):
            yield name, member


def public_objects():
    """Each once, though several estimators share it."""
    found = {getattr(lrtc, name): name for name in lrtc.__all__}
    found |= {cls: cls.__name__ for cls in RETURNED}
    for owner in [lrtc.datasets, *ESTIMATORS, *RETURNED]:
        for name, member in own_members(owner):
            found.setdefault(member, f"{owner.__name__}.{name}")
    return {name: each for each, name in found.items()}


PUBLIC = public_objects()
CALLABLE = [name for name, each in PUBLIC.items() if callable(each) and each not in RETURNED]


def section(described, heading):
    return NumpyDocString(inspect.getdoc(described))[heading]


@pytest.mark.parametrize("name", PUBLIC)
def test_numpydoc_finds_no_fault(name):
    described = PUBLIC[name]
    if isinstance(described, cached_property):
        described = described.func
    # Nobody calls the class of a returned object, so its fields are listed as attributes.
    excused = OPTIONAL | ({"PR01"} if described in RETURNED else set())
    errors = validate(get_doc_object(described))["errors"]
    assert [error for error in errors if error[0] not in excused] == []


@pytest.mark.parametrize("name", CALLABLE)
def test_documented_parameters_and_defaults_are_the_signatures(name):
    written = []
    for entry in section(PUBLIC[name], "Parameters"):
        default = entry.type.partition(", default=")[2]
        value = ast.literal_eval(default) if default else inspect.Parameter.empty
        written.append((entry.name, repr(value)))
    actual = inspect.signature(PUBLIC[name]).parameters.values()
    assert written == [(each.name, repr(each.default)) for each in actual if each.name != "self"]


@pytest.mark.parametrize("name", PUBLIC)
def test_arrays_and_tables_have_shapes(name):
    for heading in ["Parameters", "Returns", "Attributes"]:
        for entry in section(PUBLIC[name], heading):
            if re.search("array|matrix|table|DataFrame|Series", entry.type):
                assert "of shape (" in entry.type


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    failures = []
    runner = doctest.DocTestRunner(verbose=False)
    runner.run(example, out=failures.append)
    plt.close("all")
    assert any(step.want for step in example.examples)
    assert not failures, "".join(failures)
    assert list(tmp_path.iterdir()) == []


def public_state(instance):
    names = (name for name in dir(instance) if not name.startswith("_"))
    return {name for name in names if not callable(getattr(instance, name))}


def test_the_listed_attributes_are_those_of_a_fit(estimator):
    X, y = lrtc.datasets.make_loans(100)
    fitted = public_state(estimator.fit(X, y == "default")) - set(estimator.get_params())
    listed = section(type(estimator), "Attributes")
    assert {entry.name for entry in listed} == fitted
    assert all(entry.type and entry.desc for entry in listed)


def test_every_field_of_a_returned_object_is_described():
    X, y = lrtc.datasets.make_loans(500)
    model = lrtc.LogisticModelTree(binned=True).fit(X, y)
    why = model.explain(X.iloc[0])
    returned = [
        model.contributions(X),
        why,
        model.folds_,
        why.reasons_for[0],
        lrtc.resample(model, X, y, 2),
        lrtc.scorecard(model),
    ]
    assert [type(each) for each in returned] == RETURNED
    for each in returned:
        listed = {entry.name for entry in section(type(each), "Attributes")}
        assert public_state(each) - set(dict(own_members(type(each)))) == listed


def written_parameters(estimator):
    """The entries in the source, before the docstring is completed."""
    source = ast.parse(Path(inspect.getsourcefile(estimator.__init__)).read_text(encoding="utf-8"))
    (node,) = (node for node in source.body if getattr(node, "name", "") == estimator.__name__)
    return NumpyDocString(ast.get_docstring(node))["Parameters"]


def test_each_parameters_text_is_written_once_and_shown_as_written():
    texts = []
    for estimator in ESTIMATORS:
        written = written_parameters(estimator)
        assert [each for each in written if each not in section(estimator, "Parameters")] == []
        texts += [" ".join(entry.desc) for entry in written]
    assert len(texts) == len(set(texts))


def test_a_lent_entry_keeps_its_paragraphs_and_takes_the_borrowers_default():
    @documented(like=lrtc.LogisticModelTree)
    class Borrower:
        """A tree."""

        def __init__(self, max_depth=3, segments="all"): ...

    lent = {entry.name: entry for entry in section(lrtc.LogisticModelTree, "Parameters")}
    assert section(Borrower, "Parameters") == [
        ("max_depth", "int or None, default=3", lent["max_depth"].desc),
        ("segments", 'list or None, default="all"', lent["segments"].desc),
    ]
    assert "" in lent["segments"].desc


def test_a_class_whose_docstring_was_stripped_is_left_alone():
    assert documented(like=lrtc.LogisticModelTree)(type("Bare", (), {})).__doc__ is None


def test_the_parameter_page_is_up_to_date():
    page = runpy.run_path(str(DOCS / "_ext" / "parameter_page.py"))["page"]()
    written = (DOCS / "parameters.md").read_text(encoding="utf-8")
    assert written == page, "Run python docs/_ext/parameter_page.py"


def test_the_site_lists_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("reference*.rst"))
    names = {*lrtc.__all__, *dict(own_members(lrtc.datasets)), *(c.__name__ for c in RETURNED)}
    assert names - set(re.findall(r"\w+", pages)) == set()
