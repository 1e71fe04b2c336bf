# The report's check in Atomix, on an ordinary array. Then tasks contend for one element.
using Atomix

memory = Float32[1]
before, after = Atomix.modify!(Atomix.IndexableRef(memory, (1,)), +, 1f0)
got = Float64[memory[1], before, after]
println(got)
got == [2, 1, 2] || error("the stored, old and new values are $got")

total, seen = Float32[0], zeros(Float32, 256)
Threads.@threads for item in eachindex(seen)
    seen[item] = first(Atomix.modify!(Atomix.IndexableRef(total, (1,)), +, 1f0))
end
total[1] == 256 || error("256 additions of 1 gave $(total[1])")
allunique(seen) || error("two work-items saw the same old value")
