"""Office's equations in one line, as one would type them: (a+b)/2, x^2, √(n)."""

import re

from .archives import Element, attribute, name_of

_FORMS = {
    "f": "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "sPre": "_{sub}^{sup} {e}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
}


def equation_text(element: Element | None) -> str:
    if element is None:
        return ""
    kind = name_of(element)

    def part(name: str) -> str:
        return equation_text(element.find(f"{{*}}{name}"))

    def every(name: str) -> list[str]:
        return [equation_text(each) for each in element.iterfind(f"{{*}}{name}")]

    def setting(name: str, default: str) -> str:
        return attribute(element.find(f"{{*}}{kind}Pr/{{*}}{name}"), "val", default)

    if kind in _FORMS:
        form = "({num} choose {den})" if setting("type", "") == "noBar" else _FORMS[kind]
        return re.sub(r"\{(\w+)\}", lambda name: _grouped(part(name[1])), form)
    match kind:
        case "t":
            return element.text or ""
        case "del":
            return ""
        case "rad":
            degree = part("deg")
            return f"({part('e')})^(1/{_grouped(degree)})" if degree else f"√({part('e')})"
        case "d":
            inside = setting("sepChr", "|").join(every("e"))
            return setting("begChr", "(") + inside + setting("endChr", ")")
        case "nary":
            limits = {"_": part("sub"), "^": part("sup")}
            written = "".join(sign + _grouped(limit) for sign, limit in limits.items() if limit)
            return f"{setting('chr', '∫')}{written} {part('e')}"
        case "func":
            return f"{part('fName')} {_grouped(part('e'))}"
        case "acc":
            return part("e") + setting("chr", "\u0302")
        case "bar":
            return _grouped(part("e")) + "\u0305"
        case "m":
            return f"[{'; '.join(every('mr'))}]"
        case "mr":
            return ", ".join(every("e"))
        case "eqArr":
            return "; ".join(every("e"))
        case "oMathPara":
            return "; ".join(every("oMath"))
    return "".join(map(equation_text, element))


def _grouped(text: str) -> str:
    return text if re.fullmatch(r".?|[\d.]+|lim|\([^()]*\)", text) else f"({text})"
