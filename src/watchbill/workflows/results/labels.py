"""A report's own words, in the report's language. English is the key to each."""

import re

from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.kernel.materials import TOPIC_LANGUAGE

_NAMES_CHINESE = re.compile(
    r"chinese|mandarin|cantonese|^(zh|cn)(\b|_)|中文|[汉漢华華国國][语語]|普通话|[简簡繁][体體]",
    re.I,
)
_HAN = re.compile("[\u3400-\u9fff]")
_KANA_OR_HANGUL = re.compile("[\u3040-\u30ff\uac00-\ud7af]")

_CHINESE = {
    "Source brief": "资料简报",
    "Topic": "主题",
    "Coverage": "覆盖范围",
    "Checks": "校验",
    "Support": "支持程度",
    "Method": "方法",
    "Conclusions": "结论",
    "Comparison": "对比",
    "Result": "结果",
    "Material": "材料",
    "Evidence": "证据",
    "Not covered": "未覆盖的内容",
    "Across materials": "跨材料",
    "See “Across materials”": "见“跨材料”",
    "No finding": "无发现",
    "Recommendation": "建议",
    "Close": "关闭",
    "Missing.": "缺失。",
    "None.": "无。",
    "This finding's id, for marking its support": "此条发现的编号，用于标注支持程度",
    "This run failed.": "本次运行失败。",
    "This run was cancelled.": "本次运行已取消。",
    "Run {} of {}, with {}.": "运行 {}，工作流 {}，模型 {}。",
    "page {}": "第 {} 页",
    "p. {}": "第 {} 页",
    "paragraph {}": "第 {} 段",
    "slide {}": "第 {} 张幻灯片",
    "sheet {}": "工作表 {}",
    "section {}": "章节 {}",
    "material {}": "材料 {}",
    "No report was made, so no material is covered.": "未生成报告，因此未覆盖任何材料。",
    "{} of {} materials used.": "已使用 {} 份材料，共 {} 份。",
    "{} of {} items answered.": "已处理 {} 项，共 {} 项。",
    "All of the input was used.": "已使用全部输入。",
    "The run did not reach its end.": "运行未完成。",
    "Not recorded.": "未记录。",
    "{} more could not be read.": "另有 {} 份无法读取。",
    "Missing: {}.": "缺失：{}。",
    "The model could take only about {}% of what the step {} had to show it.": (
        "模型只能容纳约 {}% 的输入（步骤 {}）。"
    ),
    "Failed: {}.": "未通过：{}。",
    "Not reached.": "未执行。",
    "Passed. Every quote is in its source, and every fact cites one.": (
        "通过。每条引文均见于原文，每项事实均有引文。"
    ),
    "The owner marked {} of {} findings.": "所有者标注了 {} 条发现，共 {} 条。",
    "A model labelled {} of {} findings.": "模型标注了 {} 条发现，共 {} 条。",
    "Not reviewed. A real quote may still not support its claim.": (
        "未经审核。引文真实，未必就能支持其结论。"
    ),
    "Not reviewed": "未经审核",
    "The review failed: {}": "审核失败：{}",
    "Not in its quotes: {}": "未见于引文：{}",
    "Owner: {}": "所有者：{}",
    "A model's label: {}": "模型标注：{}",
    "supported": "支持",
    "partly supported": "部分支持",
    "unsupported": "不支持",
    "Used in part.": "部分使用。",
    "No text could be read on page {}.": "第 {} 页未能读出文字。",
    "Not read": "未读取的内容",
    "Attachments were not read": "附件未读取",
    "Charts were not read": "图表未读取",
    "Comments were not read": "批注未读取",
    "This file was not read": "此文件未读取",
    "Files of other kinds, and links that lead out, were not read": (
        "其他类型的文件和指向外部的链接未读取"
    ),
    "Some formulas have no saved result": "部分公式没有保存结果",
    "Hidden sheets or slides were not read": "隐藏的工作表或幻灯片未读取",
    "Some characters could not be read": "部分字符无法读取",
    "Embedded objects were not read": "嵌入的对象未读取",
    "No text could be read": "未能读出文字",
    "Pictures were not read": "图片未读取",
    "Rejected:": "已驳回：",
    "The quote is empty.": "引文为空。",
    "The statement is empty.": "陈述为空。",
    "The quote is in more than one sentence.": "引文出现在不止一个句子中。",
    "The quote is not in the material.": "材料中没有这条引文。",
    "The quote is not in the paragraph that it names.": "所指段落中没有这条引文。",
    "The paragraph that it names does not exist.": "所指段落不存在。",
    "{} of {} facts failed the quote check.": "{} 项事实未通过引文校验，共 {} 项。",
    "The model found no fact in it that bears on the topic.": "模型未在其中找到与主题相关的事实。",
    "The workflow passed over it.": "工作流跳过了它。",
    "The model gave no usable answer on {}. Run it again, or lower the least number of usable "
    "materials to {}.": "模型未对 {} 给出可用的回答。请重新运行，或将可用材料的最少份数降至 {}。",
    "The model gave no usable answer on {}. Run it again.": "模型未对 {} 给出可用回答，请重试。",
    "{} of {} materials gave evidence, and {} must. Supply text that bears on the topic in place "
    "of {}, or lower the least number of usable materials to {}.": (
        "{} 份材料提供了证据，共 {} 份，至少需要 {} 份。请用与主题相关的文本替换 {}，"
        "或将可用材料的最少份数降至 {}。"
    ),
    "{} of {} materials gave evidence, and {} must. Supply text that bears on the topic in place "
    "of {}.": "{} 份材料提供了证据，共 {} 份，至少需要 {} 份。请用与主题相关的文本替换 {}。",
    "The workflow's own rules ended it so. Check its inputs.": "工作流依其规则结束。请检查输入。",
    "Run it again, or use a stronger model.": "请重新运行，或换用更强的模型。",
    "The time limit ran out.": "已超过时限。",
    "Give a longer --timeout.": "请用 --timeout 给出更长的时限。",
    "The owner cancelled it.": "所有者取消了运行。",
    "Run it again if it is still wanted.": "如仍需要，请重新运行。",
    "Watchbill was halted.": "Watchbill 已紧急停止。",
    "Run `watchbill unhalt` when it is safe.": "确认安全后，请运行 `watchbill unhalt`。",
    "The embedded model only chose among sentences that share a word with the topic or a "
    "dimension. Another model would read for meaning, and compare.": (
        "内置模型只在与主题或维度有相同词语的句子中挑选。其他模型会理解文意并加以比较。"
    ),
}


class Labels:
    """Called with a label and the values for its gaps. Only Chinese has labels of its own."""

    def __init__(self, snapshot: Json) -> None:
        self.language = "zh" if _is_chinese(snapshot or {}) else "en"

    def __call__(self, label: str, *values: object) -> str:
        return (_CHINESE[label] if self.language == "zh" else label).format(*values)

    def translated(self, stored: str) -> str:
        """Words that a run's value holds in English. A provider's own stay as they are."""
        for label in _CHINESE if self.language == "zh" else ():
            if found := re.fullmatch(re.escape(label).replace(r"\{\}", "(.{1,200}?)"), stored):
                return self(label, *found.groups())
        return stored


def _is_chinese(snapshot: Json) -> bool:
    """By the language that was asked for, or else by the topic, or else by the first material."""
    language = snapshot.get("language", TOPIC_LANGUAGE)
    if isinstance(language, str) and language != TOPIC_LANGUAGE:
        return bool(_NAMES_CHINESE.search(language))
    text = str(snapshot.get("topic") or _opening(snapshot))
    words = re.findall("[A-Za-z]+", text)
    return len(_HAN.findall(text)) > len(words) and not _KANA_OR_HANGUL.search(text)


def _opening(snapshot: Json) -> str:
    try:
        return " ".join(each["text"][:500] for each in snapshot["materials"][0]["paragraphs"][:5])
    except (LookupError, TypeError):
        return ""
