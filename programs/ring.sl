// Each rank sends its number to the next, and then all add up what they got.
//
//     mpirun -n 3 sluice run programs/ring.sl

func main() (from_previous, total INT64) {
  me, count = rank(), rank_count()
  out = link("ring", to: (me + 1) % count, channel<INT64>)
  in = link("ring", from: (me + count - 1) % count, channel<INT64>)
  out <- me
  from_previous = <-in
  total = all_reduce("total", from_previous)
}
