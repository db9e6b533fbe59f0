from cbm_audit.cli import main

main()
