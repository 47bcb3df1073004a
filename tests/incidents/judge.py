"""Compares the fields of rep's findings with an incident's answer. It reads no sentence."""

from fnmatch import fnmatchcase

TOLERANCE = 0.10


class Actors:
    """Who was who in one recording."""

    def __init__(self, ids_by_name):
        self._ids = ids_by_name

    def includes(self, patterns, who):
        """A process is matched by its tgid, and a thread by its tid."""
        for name, ids in self._ids.items():
            is_thread = "/" in name or name.startswith("@")
            named = any(fnmatchcase(name, pattern) for pattern in patterns.split())
            if named and who and who.get("tid" if is_thread else "tgid") in ids:
                return True
        return False

    def are_victims(self, patterns, finding):
        return any(self.includes(patterns, victim) for victim in finding["victims"])

    def are_in(self, patterns, finding):
        return self.are_victims(patterns, finding) or self.includes(
            patterns, finding.get("culprit")
        )


def _who(who):
    return f"{who.get('name')} {who.get('tid', who.get('tgid'))}" if who else "none"


def _describe(finding):
    victims = ", ".join(map(_who, finding["victims"][:3]))
    culprit = _who(finding.get("culprit"))
    return f"finding {finding['number']} ({finding['kind']}; victims {victims}; culprit {culprit})"


def _wrong_fields(finding, answer, actors, figures):
    culprit = finding.get("culprit")
    if answer.culprit and not (
        actors.includes(answer.culprit, culprit) if culprit else "none" in answer.culprit.split()
    ):
        yield f"culprit is {_who(culprit)}, not {answer.culprit}"

    for field, parts, frames in [
        ("culprit.stack", answer.stack, (culprit or {}).get("stack", [])),
        ("site", answer.site, finding.get("site", [])),
    ]:
        if parts and not any(part in frame for part in parts.split() for frame in frames):
            yield f"{field} is [{' < '.join(frames[:6])}], with none of: {parts}"

    for field, allowed in [("kind", answer.kind), ("cause", answer.cause)]:
        if allowed and finding.get(field) not in allowed.split():
            yield f"{field} is {finding.get(field)}, not {allowed}"

    # A span that the recording's edge cuts may count, or not.
    for field, label, readings in [
        ("worst_ns", answer.worst, ["worst_ns", "worst_whole_ns"]),
        ("total_ns", answer.total, ["total_ns"]),
    ]:
        true = [figures[label][reading] for reading in readings] if label else []
        if true and all(abs(finding[field] - each) > TOLERANCE * each for each in true):
            yield f"{field} is {finding[field] / 1e6:.1f} ms, not {true[0] / 1e6:.1f} ms"


def _wrong_resource(finding, answer, truth):
    staged = {"kind": answer.resource, **truth.get("resource", {})} if answer.resource else {}
    for field, true in staged.items():
        if (found := (finding.get("resource") or {}).get(field)) != true:
            yield f"resource.{field} is {found}, not {true}"


def _wrong_object(finding, answer, truth):
    allowed = answer.object.format_map(truth.get("facts", {}))
    found = finding.get("object") or {}
    kind, name = found.get("kind"), found.get("name") or ""
    if allowed and not any(word == kind or word in name for word in allowed.split()):
        yield f"object is {found or None}, not {allowed}"


def _missed_cause(findings, answer, actors, truth, ignored):
    def is_ignored(finding):
        names = [victim["name"] for victim in finding["victims"]] or [""]
        matched = all(any(fnmatchcase(name, glob) for glob in ignored) for name in names)
        return matched and not actors.are_victims("*", finding)

    ranked = [finding for finding in findings if not is_ignored(finding)]
    candidates = [
        (
            [
                *_wrong_fields(finding, answer, actors, truth["figures"]),
                *_wrong_object(finding, answer, truth),
                *_wrong_resource(finding, answer, truth),
            ],
            rank,
            finding,
        )
        for rank, finding in enumerate(ranked, 1)
        if actors.are_victims(answer.victim, finding)
    ]
    if not candidates:
        return [f"victims: none of {len(findings)} findings has {answer.victim}"]

    wrong, rank, finding = min(candidates, key=lambda each: (len(each[0]), each[1]))
    faults = [f"finding {finding['number']}: {fault}" for fault in wrong]
    if rank > (3 if truth["beside_compile"] else 1):
        faults.append(f"rank is {rank}, behind {_describe(ranked[0])}")
    if answer.alone and len(candidates) > 1:
        faults.append(f"{len(candidates)} findings have {answer.victim}, not one")
    return faults


def _is_compilers_doing(finding, actors, truth):
    """Beside a compile, a healthy service does wait for CPUs."""
    return (
        truth["beside_compile"]
        and (finding["kind"] in ("starvation", "idle_cpu") or finding.get("cause") == "cpu")
        and actors.includes("compile", finding.get("culprit"))
    )


def judge(findings, answer, truth, ignored=()):
    """What is wrong, a line each. Bystanders with an ignored name take no place in the ranking."""
    actors = Actors(truth["actors"])
    if any("victims" not in finding for finding in findings):
        return ["victims: the findings lack this key"]
    faults = _missed_cause(findings, answer, actors, truth, ignored) if answer.victim else []
    for finding in findings:
        if actors.are_in(answer.healthy, finding) and not _is_compilers_doing(
            finding, actors, truth
        ):
            faults.append(f"false alarm: {_describe(finding)}")
        if (
            actors.includes(answer.innocent, finding.get("culprit"))
            and actors.are_victims(answer.victim or "*", finding)
            and finding["kind"] not in ("starvation", "idle_cpu")
        ):
            faults.append(f"culprit is innocent: {_describe(finding)}")
    return faults
