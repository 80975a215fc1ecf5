// Two blocks each take two locks, in opposite orders, so under some schedules this hangs on purpose.
// A lock is a channel with room for one signal. docs/debugging.md walks through it.
//
//     sluice explore programs/hang.sl
//     sluice explore programs/hang.sl --feed same_order=true

func main(same_order BOOL = false) {
  savings = make(channel<>, 1)
  checking = make(channel<>, 1)
  scope {
    go transfer(savings, checking)
    if same_order {
      go transfer(savings, checking)
    } else {
      go transfer(checking, savings)
    }
  }
  print("done")
}

func transfer(first, second channel<>) {
  first <- ()
  second <- ()
  <-second
  <-first
}
