import gzip

import networkx as nx
import pytest

import bnsim
from bnsim import ModelError, Network
from bnsim.workflows.classification.pipeline import PipelineBuilder

EXPECTED_SIGNS = {("TP53", "BAX"): 1, ("TP53", "BCL2"): -1}
OMNIPATH_HEADER = (
    "source target source_genesymbol target_genesymbol is_directed is_stimulation is_inhibition "
    "consensus_direction consensus_stimulation consensus_inhibition sources references"
)
DATABASE_TABLES = {
    "trrust.tsv": "TP53\tBAX\tActivation\t11;12\nTP53\tBCL2\tRepression\t13\n",
    "omnipath.txt": (
        f"{OMNIPATH_HEADER}\n"
        "P04637 Q07812 TP53 BAX True True False True True False A;B A:11;B:11;B:12\n"
        "P04637 P10415 TP53 BCL2 1 1 1 1 0 1 A A:13\n"
    ).replace(" ", "\t"),
    "signor.tsv": (
        "ENTITYA\tTYPEA\tIDA\tENTITYB\tTYPEB\tEFFECT\tPMID\tSENTENCE\tSCORE\n"
        'TP53\tprotein\tP04637\tBAX\tprotein\tup-regulates quantity by expression\t11\t"An open quote\t0.7\n'
        "TP53\tprotein\tP04637\tBCL2\tprotein\tdown-regulates activity\t13\t\t0.7\n"
        "TP53\tprotein\tP04637\tBAX\tprotein\tform complex\t12\t\t0.7\n"
    ),
    "collectri.csv": (
        "source,target,weight,resources,references\n" + "TP53,BAX,1.0,A;B,11;12\nTP53,BCL2,-1.0,A;B,13\n" * 10
    ),
    "dorothea.csv": "source,confidence,target,mor\nTP53,A,BAX,1\nTP53,B,BCL2,-0.5\n",
    "decoupler.csv": ",source,target,weight,confidence\n0,TP53,BAX,0.33,C\n1,TP53,BCL2,-0.5,B\n",
    "row_names.tsv": '"tf"\t"target"\t"mor"\n"1"\t"TP53"\t"BAX"\t1\n"2"\t"TP53"\t"BCL2"\t-1\n',
    "database_first.tsv": "source\ttf\ttarget\tmode\ndb\tTP53\tBAX\t+\ndb\tTP53\tBCL2\t-\n",
    "database_last.tsv": "tf\ttarget\tmode\tsource\nTP53\tBAX\t+\tdb\nTP53\tBCL2\t-\tdb\n",
    "annotations.csv": "source,target,type,weight,tf\nTP53,BAX,dna,1,yes\nTP53,BCL2,dna,-1,yes\n",
    "commented.tsv": "# v2\n#target\tsource\tsign\nBAX\tTP53\t1\n#X\tY\t1\nBCL2\tTP53\t-1\n",
}
STATEMENTS = "A = 1 => B = 1, C = 1\nB = 1 => C = 0"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.sif", "A\tactivates\tB\tC\nB\tinhibits\tC\n"),
        ("e.sif", "A  ->  B C\r\n\r\nB -| C"),
        ("e.csv", "source,target,sign\nA,B,1\nA,C,+1\nB,C,-1\n"),
        ("e.csv", 'Our pathway\n;;\nEffect;Target;Source;note\n1,0;B;A;"x;y"\n+;C;A;\nRepression;C;B;\n'),
        ("e.tsv", "A\tB\tActivation\t123,456\nA\tC\t+\t7\nA\tC\tUnknown\t8\nB\tC\t-\t9\n"),
        ("e.tsv.gz", gzip.compress(b"A\tB\t1\nA\tC\t1\nB\tC\t-1")),
    ],
    ids=range(6),
)
def test_edges_are_pathway_statements(read_model, name, text):
    assert read_model(text, name) == Network.from_pathways(STATEMENTS)


def test_a_graph_round_trip_preserves_signs():
    graph = bnsim.load("p53").graph()
    assert nx.utils.graphs_equal(Network.from_graph(graph).graph(), graph)
    with pytest.raises(ModelError, match="from A to B needs a sign"):
        Network.from_graph(nx.DiGraph([("A", "B")]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A,B,1\nA,C,binds", "line 2: 'binds' is not a sign"),
        ("A,B,1\nA,C", "line 2: an edge needs"),
        ("", "no edges"),
        ("source,target,weight\nA,B,0.9", "line 2: '0.9' is not a sign, and may be an unsigned score"),
        ("source,target,type\nA,B,1\nA,C,2", "line 3: '2' is not a sign"),
        ("source,target,polarity\nA,B,+", "line 1: no column has a heading such as sign"),
        ("source,target,is_stimulation\nA,B,maybe", "line 2: expected a flag"),
        ("A 1 and1\nand1 -1 C", "line 2: the AND gate and1 needs"),
        ("A 1 and1\nand1 1 and2\nand2 1 C", "line 2: the AND gate and1 needs"),
        ("A 1 and1\nand1 1 C\nA 1 and2", "line 3: the AND gate and2 has no target"),
        ("A ? and1\nand1 1 C", "line 1: .* needs the sign 1 or -1"),
    ],
)
def test_invalid_files_report_the_location(read_model, text, message):
    with pytest.raises(ModelError, match=message):
        read_model(text, "e.csv")


def test_references_resolve_sign_conflicts(tmp_path):
    (tmp_path / "e.csv").write_text("source,target,mode,pmid\nA,B,+,1;2;3\nA,B,-,4\nA,C,+,1;2\nA,C,-,4\n")
    edges = bnsim.read_graph(tmp_path / "e.csv").edges(data=True)
    assert [(edge["sign"], edge["references"]) for *_, edge in edges] == [(1, 3), (0, 0)]


@pytest.fixture
def read_edges(tmp_path):
    """Save an edge list, and return one attribute of each edge of its graph."""

    def save_and_read_edges(text, name="e.tsv", attribute="sign"):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return nx.get_edge_attributes(bnsim.read_graph(tmp_path / name), attribute)

    return save_and_read_edges


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", DATABASE_TABLES)
def test_native_database_tables(read_edges, tmp_path, name, suffix):
    assert read_edges(DATABASE_TABLES[name], name + suffix) == EXPECTED_SIGNS
    path = tmp_path / (name + suffix)
    assert bnsim.read(path) == Network.from_pathways("TP53 = 1 => BAX = 1, BCL2 = 0")
    assert (
        nx.get_edge_attributes(PipelineBuilder.from_file(str(path), {}).knowledge, "sign") == EXPECTED_SIGNS
    )


@pytest.mark.parametrize("name", ["trrust.tsv", "omnipath.txt", "collectri.csv"])
def test_duplicate_publications_are_counted_once(read_edges, name):
    assert list(read_edges(DATABASE_TABLES[name], name, "references").values()) == [2, 1]


@pytest.mark.parametrize(
    ("text", "sign", "reference_count"),
    [
        ("A\tB\tActivation\t11;12;13;14;15;16\nA\tB\tRepression\t17", 1, 6),
        ("source,target,sign,references\nA,B,1,2\nA,B,-1,12", -1, 12),
        ("source,target,sign,n_references\nA,B,1,0", 1, 0),
        ("source,target,sign,references\nA,B,1,22909821", 1, 1),
        ("source,target,sign,pmid\nA,B,1,12", 1, 1),
        ("source,target,sign,pmid\nA,B,1,7\nA,B,1,7\nA,B,1,7\nA,B,-1,8", 0, 0),
        ("A\tB\t1\t950", 1, None),
        ("A\tactivates\tB\n" * 3 + "A\tinhibits\tB", 0, None),
    ],
)
def test_only_references_decide_between_signs(read_edges, text, sign, reference_count):
    assert read_edges(text) == {("A", "B"): sign}
    assert read_edges(text, attribute="references").get(("A", "B")) == reference_count


def test_undirected_and_dual_interactions_have_sign_zero(read_edges):
    text = "source,target,is_directed,is_stimulation,is_inhibition\nA,B,0,0,0\nA,C,1,1,1"
    assert read_edges(text) == {("A", "B"): 0, ("B", "A"): 0, ("A", "C"): 0}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("PI3K activates PI(3,4,5)P3\nPI(3,4,5)P3 activates AKT", "PI(3,4,5)P3"),
        ("PI3K\t1\tlipid; 1, 2\nlipid; 1, 2\t1\tAKT", "lipid; 1, 2"),
        ("PI3K\t1\tPIP3\nPIP3 1 AKT", "PIP3"),
    ],
)
def test_sif_is_delimited_by_tabs_or_spaces(read_edges, text, name):
    assert read_edges(text, "e.sif") == {("PI3K", name): 1, (name, "AKT"): 1}


def test_cellnopt_gates_are_conjunctions(read_model, read_edges):
    text = "A\t1\tand1\nB\t-1\tand1\nand1\t1\tC\nand1\t1\tD\nE\t1\tD\nD\t-1\tE\n"
    assert read_model(text, "e.sif") == Network.from_rules({"C": "A & !B", "D": "A & !B | E", "E": "!D"})
    expected = {"AC": 1, "AD": 1, "BC": -1, "BD": -1, "ED": 1, "DE": -1}
    assert read_edges(text, "e.sif") == {tuple(pair): sign for pair, sign in expected.items()}
