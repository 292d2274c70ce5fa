from directory.cli import main

main(prog_name="directory")
