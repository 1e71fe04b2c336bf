# Completes the active project with Pkg, as the TOML file in ARGS[1] asks, and downloads its
# packages. Prints the folder of each one that came from a registry or a repository.
using Pkg, TOML

Pkg.UPDATED_REGISTRY_THIS_SESSION[] = true  # the lab has gathered the registries
empty!(Pkg.Registry.DEFAULT_REGISTRIES)
request = TOML.parsefile(ARGS[1])

# This process downloads, and so has the user's credentials. Pkg runs a package's own code, which is
# its build script or its choice of artifacts, in another Julia. That one starts without them.
Base.julia_cmd(; options...) = Base.julia_cmd(request["julia_for_builds"]; options...)

spec(entry) = haskey(entry, "version") ?
    PackageSpec(name=entry["name"], version=VersionNumber(entry["version"])) :
    PackageSpec(url=entry["url"], rev=entry["rev"])

isempty(request["develop"]) || Pkg.develop([PackageSpec(path=p) for p in request["develop"]])
isempty(request["add"]) || Pkg.add(map(spec, request["add"]))
request["resolve"] && Pkg.resolve()
Pkg.instantiate()

downloaded() = [
    each for each in values(Pkg.dependencies())
    if each.tree_hash !== nothing && startswith(each.source, DEPOT_PATH[1])
]
altered = [p for p in downloaded() if bytes2hex(Pkg.GitTools.tree_hash(p.source)) != p.tree_hash]
foreach(package -> rm(package.source; recursive=true), altered)
isempty(altered) || Pkg.instantiate()
foreach(package -> println("package: ", package.source), downloaded())
