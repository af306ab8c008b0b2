from jscat.runs.cli import app

app(prog_name="jscat")
