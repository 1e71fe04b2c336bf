# The report's check in Atomix, on the threadgroup memory of an Apple GPU.
using Atomix, Metal

function add_one!(results)
    memory = Metal.MtlThreadGroupArray(Float32, 1)
    memory[1] = 1f0
    before, after = Atomix.modify!(Atomix.IndexableRef(memory, (1,)), +, 1f0)
    results[1], results[2], results[3] = memory[1], before, after
    return nothing
end

results = Metal.zeros(Float32, 3)
Metal.@metal add_one!(results)
got = Float64.(Array(results))
println(got)
got == [2, 1, 2] || error("the stored, old and new values are $got")
