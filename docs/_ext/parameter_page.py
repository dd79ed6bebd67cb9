"""Writes docs/parameters.md from the estimators' docstrings. Run it after changing one.

The page is kept in the checkout, where people read it too, and a test holds it up to date.
"""

import inspect
import re
from pathlib import Path

from numpydoc.docscrape import NumpyDocString

import lrtc

DOCS = Path(__file__).parents[1]
PAGE = DOCS / "parameters.md"

TREES = [
    lrtc.LogisticModelTree,
    lrtc.LinearModelTree,
    lrtc.ObliqueLogisticTree,
    lrtc.ObliqueLinearTree,
    lrtc.MultiwayLogisticTree,
]
GROUPS = {
    "Choose the kind of model": "leaf_model alpha smoothing",
    "Model counts and amounts": "loss power exposure offset",
    "Describe your data": "categorical_features special_values weight_kind class_weight",
    "Add what you know": "segments coef_signs split_features leaf_features change_features",
    "Shape the effect of a number": "n_hinges binned bins clip",
    "Make the model smaller": "max_coefficients max_leaf_nodes max_depth prune cv select_terms "
    "l1_ratio min_samples_leaf min_samples_split min_impurity_decrease",
    "Choose how splits are found": "criterion node_classes cut max_features",
    "Control the run": "n_jobs random_state verbose max_iter tol",
}
# tests/project/test_parameter_modes.py checks the table against fitted models.
OPENING = """\
<!-- Written by docs/_ext/parameter_page.py. Edit the docstrings, and run it. -->

# Parameters

The defaults suit most tables. This page groups the parameters by the task for which you would
change them. All are keyword arguments. Each group starts with a table of the defaults, in which a
blank cell means that the estimator does not have the parameter. `help` shows the same text for one
estimator, with examples, and the [method](method.md) gives the details.

## Which parameters apply in which mode

`LogisticModelTree` and `LinearModelTree` have four modes, which `leaf_model` and `alpha` choose:

- **The joint model** is the default: pooled leaves with `alpha="auto"`. All nodes are fitted
  together, and the data decide the curves, the terms and the size of the tree.
- **A numeric `alpha`** fits each node by itself, with that one penalty. This switches off curves,
  the selection of terms, the search for codes and the caps on long tails. [`alpha`](#alpha) has
  the full list.
- **Independent leaves** (`leaf_model="independent"`) fit each leaf to its own rows alone. They can
  have a numeric `alpha` too.
- **Constant leaves** (`leaf_model="constant"`) give an ordinary decision tree. They have no
  coefficients for `alpha` to penalise.

The oblique trees and the multiway tree always fit each node by itself.

{modes}

"Refused" means that `fit` raises an error, which says why. "No effect" means that no prediction
changes. "With slopes" means that the parameter needs `leaf_model="pooled"` or `"independent"`,
since an oblique tree has constant leaves by default. A blank cell means that the estimator does
not have the parameter. A parameter that is not in this table applies in every mode of the
estimators that have it."""
MODES = """\
| parameter | joint model | numeric `alpha` | independent leaves | constant leaves | oblique trees \
| multiway tree |
|---|---|---|---|---|---|---|
| `n_hinges="auto"` | finds curves | means 0 | means 0 | no effect | means 0 | |
| `n_hinges` above 0 | yes | yes | yes | refused | with slopes | |
| `select_terms=True` | yes | refused | refused | refused | | |
| `max_coefficients` | yes | refused | refused | refused | | |
| `l1_ratio` above 0 | yes | yes | yes | refused | with slopes | |
| `binned` | yes | yes | yes | no effect | | |
| `clip`: the training range | yes | yes | yes | no effect | with slopes | |
| `clip`: long tails | yes | no effect | classifier only | no effect | classifier with slopes | |
| `clip`: trends | regressor only | no effect | regressor only | no effect \
| regressor with slopes | |
| `special_values` | yes | yes | yes | refused | | |
| `leaf_features` | yes | yes | yes | no effect | with slopes | |
| `coef_signs` | yes | yes | yes | yes | with slopes | |
| `segments` | yes | yes | yes | yes | | |
| `smoothing` | no effect | if a leaf lacks a class | if a leaf lacks a class | yes | yes | yes |
| `class_weight` | shifts the logits | shifts the logits | weights the loss | weights the loss \
| as its leaves do | weights the loss |
| `prune="auto"` | needs no folds | means `"cv"` | means `"cv"` | means `"cv"` | means `"cv"` \
| means `"cv"` |
| `cv` as a number | with `prune="cv"` | yes | yes | yes | yes | with `prune="cv"` |
| `max_iter`, `tol` | yes | yes | yes | no effect | yes | |"""
AFTER_METHODS = (
    "See also [reading a model](reading.md) and "
    "[intervals and p-values](validation.md#get-intervals-and-p-values)."
)


def page():
    parameters = _by_name("Parameters")
    blocks = [OPENING.format(modes=MODES)]
    for heading, names in GROUPS.items():
        group = {name: parameters.pop(name) for name in names.split()}
        blocks += [f"## {heading}", _defaults(group)]
        for name, entries in group.items():
            blocks += [f"### `{name}`", *_descriptions(entries)]
    if parameters:
        raise ValueError(f"GROUPS lacks {', '.join(parameters)}.")
    blocks += ["## Methods", _methods(), AFTER_METHODS, "## Fitted attributes", _attributes()]
    return "\n\n".join(blocks) + "\n"


def _by_name(section):
    """Return, for each name in that section, its entry in each tree that has it."""
    found = {}
    for tree in TREES:
        for entry in NumpyDocString(inspect.getdoc(tree))[section]:
            found.setdefault(entry.name, {})[tree] = entry
    return found


def _defaults(group):
    rows = [
        [f"[`{name}`](#{name})", *(_default(entries.get(tree)) for tree in TREES)]
        for name, entries in group.items()
    ]
    # With spaces in the trees' names, the columns can be narrow.
    return _table(["name", *(re.sub(r"\B(?=[A-Z])", " ", tree.__name__) for tree in TREES)], rows)


def _default(entry):
    return f"`{entry.type.partition(', default=')[2]}`" if entry else ""


def _descriptions(entries):
    """Yield each text once, and name its trees if they do not all share it."""
    texts = {}
    for tree, entry in entries.items():
        kind = entry.type.partition(", default=")[0]
        texts.setdefault((kind, _markdown(entry.desc)), []).append(tree)
    for (kind, text), trees in texts.items():
        yield f"`{kind}` in {_names(trees)}" if len(texts) > 1 else f"`{kind}`"
        yield text


def _methods():
    found = {}
    for tree in TREES:
        for name, method in inspect.getmembers(tree, inspect.isfunction):
            if method.__module__.startswith("lrtc") and not name.startswith("_"):
                summary = _markdown(NumpyDocString(inspect.getdoc(method))["Summary"])
                found.setdefault((_call(name, method), summary), []).append(tree)
    rows = [[f"`{call}`", text + _only(trees)] for (call, text), trees in sorted(found.items())]
    return _table(["call", "what it does"], rows)


def _call(name, method):
    signature = inspect.signature(method)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare[1:])}".replace("'", '"')


def _attributes():
    rows = []
    for name, entries in sorted(_by_name("Attributes").items()):
        entry = next(iter(entries.values()))
        rows.append([f"`{name}`", entry.type, _markdown(entry.desc) + _only(list(entries))])
    return _table(["name", "type", "holds"], rows)


def _only(trees):
    return "" if trees == TREES else f" Only in {_names(trees)}."


def _names(trees):
    return ", ".join(f"`{tree.__name__}`" for tree in trees)


def _table(header, rows):
    lines = ["| " + " | ".join(" ".join(c.split()) for c in row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _markdown(lines):
    """Convert reStructuredText. The docstrings use only code, bold, lists and links to pages."""
    return re.sub(r":doc:`/([\w-]+)`", _link, "\n".join(lines)).replace("``", "`")


def _link(role):
    return f"[{role[1].replace('-', ' ')}]({role[1]}.md)"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
