"""generate.py NAME: writes the input file NAME, the same each time, into the current folder."""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

dice = random.Random(0)
SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]


def word() -> str:
    return "".join(dice.choices(SYLLABLES, k=dice.randint(2, 5)))


def words(most: int) -> str:
    return " ".join(word() for _ in range(dice.randint(1, most)))


def orders() -> Iterator[str]:
    """One JSON document."""
    customers = [word() for _ in range(500)]
    rows = [
        {
            "id": number,
            "customer": dice.choice(customers),
            "note": words(12),
            "lines": [
                {"item": word(), "count": dice.randint(1, 9)}
                for _ in range(dice.randint(1, 5))
            ],
        }
        for number in range(3000)
    ]
    yield json.dumps(rows)


def library() -> Iterator[str]:
    """An XML catalogue."""
    authors = [word() for _ in range(600)]
    yield "<library>"
    for number in range(5000):
        yield f'<book id="b{number}" year="{dice.randint(1900, 2020)}">'
        yield f"<author>{dice.choice(authors)}</author><title>{words(5)}</title>"
        for page in range(dice.randint(1, 6)):
            yield f'<chapter page="{page}">{words(9)} <em>{word()}</em></chapter>'
        yield "</book>"
    yield "</library>"


def manual() -> Iterator[str]:
    """A long Markdown document."""
    for number in range(14000):
        yield f"## {words(4)}\n\n{words(9)} *{words(3)}* and `{word()}`,"
        yield f"{words(9)} [{words(2)}](#{number}) **{word()}**.\n"
        for _ in range(dice.randint(0, 4)):
            yield f"- {words(6)}\n  > {words(6)}"
        yield ""


def messages() -> Iterator[str]:
    """A Protocol Buffers schema."""
    yield 'syntax = "proto3";\npackage shop;'
    for number in range(900):
        yield f"// {words(9)}\nmessage M{number} {{"
        yield f"  enum Kind {{ NONE = 0; SOME = 1; {word().upper()}_X = 2; }}"
        for field in range(1, dice.randint(3, 16)):
            other = f"M{dice.randint(0, number)}"
            kinds = ["string", "int64", "Kind", other, f"map<string, {other}>"]
            yield f"  {dice.choice(kinds)} {word()}_{field} = {field}; // {words(6)}"
        yield "}"


def crate(items: int) -> Iterator[str]:
    """Rust with a C interface, badly formatted."""
    for number in range(items):
        kinds = ["u32", "f64", "*const u8", f"*mut S{dice.randint(0, number)}"]
        names = [f"{word()}_{at}" for at in range(dice.randint(2, 7))]
        fields = ",".join(f"pub {name}:{dice.choice(kinds)}" for name in names)
        yield f"/// {words(9)}\n#[repr(C)] pub struct S{number} {{ {fields} }}"
        yield f'#[no_mangle] pub extern "C" fn f{number}(s:&S{number},n:usize)->usize {{'
        yield f"let all:Vec<_> =(0..n).map(|at|(at,s.{names[0]})).filter(|p|p.0%3==1).collect();"
        yield f'match all.len() {{ 0=>"{word()}".len(), k if k>n=>k-n, k=>{{ k*{number}+n }} }} }}'


def functions() -> Iterator[str]:
    """C with loops, branches and calls, and no header."""
    yield "struct node { struct node *next; int key, values[8]; };"
    for number in range(25):
        call = f"f{dice.randrange(number)}(n->next, sum)" if number else "1"
        yield f"int f{number}(struct node *n, int limit) {{\n  int sum = 0;"
        yield "  for (; n; n = n->next) {"
        for _ in range(dice.randint(1, 3)):
            key, at = dice.randint(1, 99), dice.randrange(8)
            yield f"    if (n->key > {key} && sum < limit) sum += n->values[{at}] * {key};"
            yield f"    else if (n->values[{at}] == limit) return {call};"
        yield "  }\n  return sum;\n}"


def circuit() -> Iterator[str]:
    """A pipeline in Verilog."""
    stages = 16
    yield "module top(input clock, input [15:0] r0, output [15:0] out);"
    for stage in range(1, stages + 1):
        yield f"reg [15:0] r{stage};\nalways @(posedge clock) case (r{stage - 1}[1:0])"
        for case in range(4):
            other, sign = dice.randrange(stage), dice.choice("+-^&|")
            yield f"  {case}: r{stage} <= r{other} {sign} (r{stage - 1} >> {case});"
        yield "endcase"
    yield f"assign out = r{stages};\nendmodule"


def articles() -> Iterator[str]:
    """Records for a search index."""
    known = [word() for _ in range(8000)]
    for number in range(900):
        body = " ".join(dice.choices(known, k=30))
        yield f"id={number}\ntitle={words(4)}\nbody={body}\n"


def objects(archive: Path) -> None:
    """An archive of objects with a section for each function, as C++ leaves them."""
    files, each = 60, 400
    names = [f"_ZN{word()}{word()}{number}Ev" for number in range(files * each)]
    with tempfile.TemporaryDirectory() as folder:
        members = [f"{folder}/{file}.o" for file in range(files)]
        for file, member in enumerate(members):
            lines = []
            for name in names[file * each : (file + 1) * each]:
                lines += [f'.section .text.{name},"axG",%progbits,{name},comdat']
                lines += [f".weak {name}\n{name}: .cfi_startproc\nnop\n.cfi_endproc"]
                lines += [f'.section .data.{name},"aw"\n.quad {dice.choice(names)}']
                lines += ['.section .rodata.str1.1,"aMS",%progbits,1']
                lines += [f'.string "{words(4)}"\n']
            text = "\n".join(lines).encode()
            subprocess.run(["as", "-o", member], input=text, check=True)
        subprocess.run(["ar", "rcD", archive, *members], check=True)


TEXTS: dict[str, Callable[[], Iterator[str]]] = {
    "articles.txt": articles,
    "bindings.rs": lambda: crate(700),
    "circuit.v": circuit,
    "functions.c": functions,
    "library.xml": library,
    "manual.md": manual,
    "messages.proto": messages,
    "orders.json": orders,
    "untidy.rs": lambda: crate(600),
}

if __name__ == "__main__":
    wanted = Path(sys.argv[1])
    if wanted.name == "objects.a":
        objects(wanted)
    else:
        wanted.write_text("\n".join(TEXTS[wanted.name]()) + "\n")
