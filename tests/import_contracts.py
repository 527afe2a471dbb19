"""The import-linter contract that pyproject.toml names `public_names`."""

from importlinter import Contract, ContractCheck, fields, output


class PublicNames(Contract):
    """A module in a package is imported only from that package, or is in `public_modules`."""

    public_modules = fields.SetField(subfield=fields.StringField())

    def check(self, graph, verbose):
        private_imports = [
            f"{importer} -> {module}"
            for package in graph.find_children("monitor")
            for module in graph.find_descendants(package) - self.public_modules
            for importer in graph.find_modules_that_directly_import(module)
            if not f"{importer}.".startswith(f"{package}.")
        ]
        return ContractCheck(kept=not private_imports, metadata={"imports": private_imports})

    def render_broken_contract(self, check):
        for line in sorted(check.metadata["imports"]):
            output.print_error(line)
