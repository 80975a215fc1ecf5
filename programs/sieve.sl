// Prints the primes below a limit. Numbers flow down a chain of blocks, one for each prime, and each
// drops its own multiples. Closing the first channel shuts the whole chain down.
//
//     sluice run programs/sieve.sl --feed limit=1000

func main(limit INT64 = 30) {
  // A scope waits for every block that is started inside it, directly or not.
  scope {
    numbers = make(channel<INT64>, 16)
    go filter(numbers)
    for n = 2; n < limit; n++ { numbers <- copy(n) }
    close(numbers)
  }
}

func filter(source channel<INT64>) {
  // The first number to get this far is a prime. If none comes, this is the end of the chain.
  prime, found = <-source
  if !found { return }
  print(prime)
  survivors = make(channel<INT64>, 16)
  go filter(survivors)
  for n = range <-source {
    if n % prime != 0 { survivors <- n }
  }
  close(survivors)
}
