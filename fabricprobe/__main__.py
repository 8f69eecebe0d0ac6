from fabricprobe.cli.main import app

app(prog_name="fabricprobe")
