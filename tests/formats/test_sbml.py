import pytest

from bnsim import ModelError, Network
from tests.reference import tabulate_transitions

TEMPLATE = """<?xml version="1.0" encoding="ISO-8859-1"?>{prolog}
<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1" q:required="true"
      xmlns:q="http://www.sbml.org/sbml/level3/version1/qual/version1"><model>
<q:listOfQualitativeSpecies>
  <q:qualitativeSpecies q:id="s1" q:name="A" q:constant="false" {species}/>
  <q:qualitativeSpecies q:id="s2" q:name="B" q:constant="true"/>
  <q:qualitativeSpecies q:id="s3" q:name="X" q:constant="false"/>
</q:listOfQualitativeSpecies><q:listOfTransitions>
<q:transition><q:listOfOutputs><q:output q:qualitativeSpecies="s1"/></q:listOfOutputs></q:transition>
<q:transition>
  <q:listOfInputs><q:input q:id="theta" q:qualitativeSpecies="s1" q:thresholdLevel="1"/></q:listOfInputs>
  <q:listOfOutputs><q:output q:qualitativeSpecies="s3"/></q:listOfOutputs>
  <q:listOfFunctionTerms><q:defaultTerm q:resultLevel="{default}"/><q:functionTerm q:resultLevel="{level}">
    <math xmlns="http://www.w3.org/1998/Math/MathML">{math}</math>
  </q:functionTerm></q:listOfFunctionTerms>
</q:transition></q:listOfTransitions></model></sbml>"""
FUNCTION_DEFINITION = """<listOfFunctionDefinitions><functionDefinition id="f">
<math xmlns="http://www.w3.org/1998/Math/MathML"><lambda><bvar><ci>x</ci></bvar><ci>x</ci></lambda></math>
</functionDefinition></listOfFunctionDefinitions>"""

A, B, ONE, ZERO = "<ci> s1 </ci>", "<ci>s2</ci>", '<cn type="integer">1</cn>', "<cn>0</cn>"


def format_apply(operator, *operands):
    return f"<apply><{operator}/>{''.join(operands)}</apply>"


def format_model(math=A, default=0, level=1, species="", prolog=""):
    return TEMPLATE.format(math=math, default=default, level=level, species=species, prolog=prolog)


@pytest.mark.parametrize("default", [0, 1])
@pytest.mark.parametrize(
    ("math", "rule"),
    [
        (format_apply("and", format_apply("eq", A, ONE), format_apply("neq", B, ONE), "<true/>"), "A & !B"),
        (format_apply("geq", A, "<ci>theta</ci>"), "A"),
        (format_apply("lt", ZERO, B), "B"),
        (format_apply("leq", A, B), "!A | B"),
        (format_apply("implies", format_apply("gt", A, ZERO), format_apply("eq", B, ZERO)), "!A | !B"),
        (format_apply("xor", A, B, format_apply("not", A)), "!B"),
        (format_apply("or", format_apply("and"), format_apply("or", A)), "1"),
        ("<apply><or/>" * 1500 + A + f"{B}</apply>" * 1500, "A | B"),
        (format_apply("eq", format_apply("not", A), format_apply("eq", B, ONE)), "A ^ B"),
        (format_apply("neq", format_apply("not", A), B), "!A ^ B"),
        (format_apply("gt", format_apply("not", A), B), "!A & !B"),
        (format_apply("lt", format_apply("not", A), B), "A & B"),
        (format_apply("geq", format_apply("not", A), B), "!A | !B"),
        (format_apply("leq", format_apply("not", A), B), "A | B"),
        (format_apply("eq", "<false/>", format_apply("or", A, B)), "!A & !B"),
    ],
    ids=range(15),
)
def test_mathml_matches_the_equivalent_rule(read_model, math, rule, default):
    expected = Network.from_rules({"A": "A", "B": "B", "X": f"{'!' * default}({rule})"})
    assert tabulate_transitions(
        read_model(format_model(math, default, 1 - default), "m.sbml")
    ) == tabulate_transitions(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_model(species='q:maxLevel="2"'), "line 5: A has the level 2; multi-valued"),
        (format_model(level=2), "line 10: X has the level 2; multi-valued"),
        (format_model(format_apply("geq", A, "<cn>2</cn>")), "multi-valued"),
        (format_model(format_apply("plus", A, B)), "'s1 . s2' is not supported"),
        (format_model("<ci>s9</ci>"), "'s9'"),
        (format_model("<apply>"), "line 14: malformed XML"),
        (format_model("&x;", prolog='<!DOCTYPE sbml [<!ENTITY x SYSTEM "other.txt">]>'), "DOCTYPE"),
        (format_model("<apply><not/>" * 5000 + A + "</apply>" * 5000), "2,000 elements deep"),
        ("<html/>", "not an SBML-qual model"),
        (format_model("<apply><csymbol>A</csymbol></apply>"), "A is both a species and a function"),
        (
            format_model(f"<apply><ci>f</ci>{A}</apply>").replace("<model>", f"<model>{FUNCTION_DEFINITION}"),
            "functionDefinition 'f'",
        ),
    ],
    ids=range(11),
)
def test_unsupported_constructs_are_rejected(read_model, text, message):
    with pytest.raises(ModelError, match=message):
        read_model(text, "m.xml")
