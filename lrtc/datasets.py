"""Small data sets for examples and teaching."""

from __future__ import annotations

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
    """Watermelon data set 3.0, from Zhou Zhihua's *Machine Learning* (2016).

    Parameters
    ----------
    language : {"zh", "en"}, default="zh"
        The language of the column names, levels and labels.

    Returns
    -------
    X : DataFrame
        17 melons, with six text attributes and two numeric ones.
    y : Series
        Whether each melon is good.
    """
    if language not in ("zh", "en"):
        raise ValueError(f"language must be 'zh' or 'en', not {language!r}.")
    words = _ENGLISH if language == "en" else {}
    header, *rows = (
        [words.get(cell, cell) for cell in line.split()] for line in _WATERMELON.splitlines()
    )
    table = pd.DataFrame(rows, columns=header).astype(dict.fromkeys(header[6:8], float))
    return table.iloc[:, :-1], table.iloc[:, -1]
