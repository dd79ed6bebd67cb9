"""Small data sets for examples and teaching.

None of them needs a download.

Examples
--------
>>> import lrtc
>>> lrtc.datasets.load_watermelon()[0].shape, lrtc.datasets.make_loans(500)[0].shape
((17, 8), (500, 6))
"""

from __future__ import annotations

import numpy as np
import pandas as pd

_WATERMELON = """\
色泽 根蒂 敲声 纹理 脐部 触感 密度 含糖率 好瓜
青绿 蜷缩 浊响 清晰 凹陷 硬滑 0.697 0.46 是
乌黑 蜷缩 沉闷 清晰 凹陷 硬滑 0.774 0.376 是
乌黑 蜷缩 浊响 清晰 凹陷 硬滑 0.634 0.264 是
青绿 蜷缩 沉闷 清晰 凹陷 硬滑 0.608 0.318 是
浅白 蜷缩 浊响 清晰 凹陷 硬滑 0.556 0.215 是
青绿 稍蜷 浊响 清晰 稍凹 软粘 0.403 0.237 是
乌黑 稍蜷 浊响 稍糊 稍凹 软粘 0.481 0.149 是
乌黑 稍蜷 浊响 清晰 稍凹 硬滑 0.437 0.211 是
乌黑 稍蜷 沉闷 稍糊 稍凹 硬滑 0.666 0.091 否
青绿 硬挺 清脆 清晰 平坦 软粘 0.243 0.267 否
浅白 硬挺 清脆 模糊 平坦 硬滑 0.245 0.057 否
浅白 蜷缩 浊响 模糊 平坦 软粘 0.343 0.099 否
青绿 稍蜷 浊响 稍糊 凹陷 硬滑 0.639 0.161 否
浅白 稍蜷 沉闷 稍糊 凹陷 硬滑 0.657 0.198 否
乌黑 稍蜷 浊响 清晰 稍凹 软粘 0.36 0.37 否
浅白 蜷缩 浊响 模糊 平坦 硬滑 0.593 0.042 否
青绿 蜷缩 沉闷 稍糊 稍凹 硬滑 0.719 0.103 否
"""

_ENGLISH = {
    "色泽": "color", "青绿": "green", "乌黑": "dark", "浅白": "light",
    "根蒂": "root", "蜷缩": "curly", "稍蜷": "slightly curly", "硬挺": "straight",
    "敲声": "sound", "浊响": "muffled", "沉闷": "dull", "清脆": "crisp",
    "纹理": "texture", "清晰": "clear", "稍糊": "slightly blurry", "模糊": "blurry",
    "脐部": "umbilicus", "凹陷": "hollow", "稍凹": "slightly hollow", "平坦": "flat",
    "触感": "surface", "硬滑": "hard", "软粘": "soft",
    "密度": "density", "含糖率": "sugar",
    "好瓜": "ripe", "是": "yes", "否": "no",
}  # fmt: skip


def load_watermelon(language: str = "zh") -> tuple[pd.DataFrame, pd.Series]:
    """Load watermelon data set 3.0, from Zhou Zhihua's *Machine Learning* (2016).

    Parameters
    ----------
    language : {"zh", "en"}, default="zh"
        The language of the column names, levels and labels.

    Returns
    -------
    X : DataFrame of shape (17, 8)
        The melons, with six text attributes and two numeric ones.
    y : Series of shape (17,)
        Whether each melon is good.

    See Also
    --------
    lrtc.MultiwayLogisticTree : The tree of the book's exercise.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.load_watermelon()
    >>> X.shape, y.name, int((y == "是").sum())
    ((17, 8), '好瓜', 8)
    """
    if language not in ("zh", "en"):
        raise ValueError(f"language must be 'zh' or 'en', not {language!r}.")
    words = _ENGLISH if language == "en" else {}
    header, *rows = (
        [words.get(cell, cell) for cell in line.split()] for line in _WATERMELON.splitlines()
    )
    table = pd.DataFrame(rows, columns=header).astype(dict.fromkeys(header[6:8], float))
    return table.iloc[:, :-1], table.iloc[:, -1]


def make_loans(n_rows: int = 10_000, random_state: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Generate a table of synthetic loans, with text columns and missing values.

    The loans describe no real borrowers. The risk is lowest in middle age, falls with income up to
    70, and is higher for a business loan. Debt matters only for those who own their home, and late
    payments matter only for the others.

    Parameters
    ----------
    n_rows : int, default=10000
        The number of loans.
    random_state : int, default=0
        The seed. The same one gives the same loans.

    Returns
    -------
    X : DataFrame of shape (n_rows, 6)
        Four numeric columns and two of text.
    y : Series of shape (n_rows,)
        The status of each loan: "current" or "default".

    See Also
    --------
    load_watermelon : The textbook's table.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(100)
    >>> X.columns.tolist()
    ['age', 'income (k)', 'debt (%)', 'late payments', 'housing', 'purpose']
    >>> sorted(set(y))
    ['current', 'default']
    """
    rng = np.random.default_rng(random_state)
    age = rng.triangular(19, 35, 75, n_rows).round()
    income = rng.lognormal(3.8, 0.4, n_rows).round()
    debt = (60 * rng.beta(2, 2.5, n_rows)).round()
    late = rng.poisson(0.8, n_rows)
    housing = rng.choice(["own", "rent", "with family"], n_rows, p=[0.5, 0.35, 0.15])
    purpose = rng.choice(["car", "business", "education", "other"], n_rows, p=[0.4, 0.2, 0.2, 0.2])
    logit = 0.003 * (age - 48) ** 2 - 0.035 * income.clip(max=70) + 0.8 * (purpose == "business")
    logit += np.where(housing == "own", 0.07 * debt - 1.9, 0.9 * late - 0.5)
    y = np.where(logit + rng.logistic(size=n_rows) > 0, "default", "current")
    income[rng.random(n_rows) < 0.08] = np.nan
    columns = {"age": age, "income (k)": income, "debt (%)": debt, "late payments": late}
    X = pd.DataFrame(columns | {"housing": housing, "purpose": purpose})
    return X, pd.Series(y, name="status")


def make_policies(n_rows: int = 50_000, random_state: int = 0) -> pd.DataFrame:
    """Generate a table of synthetic motor policies, with their claims and costs.

    The policies describe no real drivers. Claims are most frequent among young drivers, in cities
    and for business use, and become rarer as a car ages. The engine's power matters only up to an
    age of 29. A claim costs more for a newer or stronger car.

    Parameters
    ----------
    n_rows : int, default=50000
        The number of policies.
    random_state : int, default=0
        The seed. The same one gives the same policies.

    Returns
    -------
    DataFrame of shape (n_rows, 8)
        Five features, the exposure "years insured", and the two targets "claims" and "cost".

    See Also
    --------
    make_loans : A table with two classes.

    Examples
    --------
    >>> import lrtc
    >>> lrtc.datasets.make_policies(100).columns.tolist()
    ['age', 'car age', 'power (kW)', 'area', 'use', 'years insured', 'claims', 'cost']
    """
    rng = np.random.default_rng(random_state)
    age = rng.triangular(18, 30, 85, n_rows).round()
    car_age = rng.poisson(rng.gamma(3, 2.3, n_rows))
    power = rng.lognormal(4.4, 0.3, n_rows).round()
    area = rng.choice(["city", "suburb", "town", "country"], n_rows, p=[0.3, 0.25, 0.25, 0.2])
    use = rng.choice(["private", "business"], n_rows, p=[0.85, 0.15])
    years = rng.uniform(0.05, 1.6, n_rows).clip(max=1).round(2)
    log_rate = -2.3 + 0.05 * (35 - age).clip(0) - 0.03 * car_age + 0.3 * (use == "business")
    log_rate += 0.4 * (area == "city") - 0.3 * (area == "country")
    log_rate += np.where(age < 30, 0.3 + 0.012 * (power.clip(max=160) - 80), 0)
    claims = rng.poisson(years * np.exp(log_rate))
    mean_cost = 2000 * np.exp(-0.03 * car_age) * (power / 80) ** 0.5
    cost = rng.gamma(1.5 * claims, mean_cost / 1.5).round(2)
    features = {"age": age, "car age": car_age, "power (kW)": power, "area": area, "use": use}
    return pd.DataFrame(features | {"years insured": years, "claims": claims, "cost": cost})
