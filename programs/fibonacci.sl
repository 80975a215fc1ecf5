// Prints the first n Fibonacci numbers. A generator offers them one by one until it is told to quit.
//
//     sluice run programs/fibonacci.sl --feed n=20

func main(n INT64 = 10) {
  numbers = make(channel<INT64>)
  quit = make(channel<>)  // With no elements, a channel carries bare signals.
  go generate(numbers, quit)
  for range n { print(<-numbers) }
  quit <- ()
}

func generate(numbers channel<INT64>, quit channel<>) {
  x, y = 0, 1
  for {
    select {
    // A send moves its value. Without copy(), sluice refuses the use of x below.
    case numbers <- copy(x):
      x, y = y, x + y
    case <-quit:
      return
    }
  }
}
