// The Go side of the channel benchmarks: `channels WORKLOAD N` does the work of
// WORKLOAD in programs/workloads fed with n=N, and prints the same result line.
package main

import (
	"fmt"
	"os"
	"strconv"
	"sync"
)

func pingPong(n int64) (value int64) {
	ping, pong := make(chan int64), make(chan int64)
	go func() {
		for v := range ping {
			pong <- v + 1
		}
	}()
	for range n {
		ping <- value
		value = <-pong
	}
	return value
}

func independentPairs(n int64) (sum int64) {
	totals := make(chan int64)
	for range 16 {
		go func() { totals <- pingPong(n) }()
	}
	for range 16 {
		sum += <-totals
	}
	return sum
}

func count(out chan<- int64, n int64) {
	for i := range n {
		out <- i
	}
}

func relay(in <-chan int64, out chan<- int64) {
	for v := range in {
		out <- v + 1
	}
	close(out)
}

func drain(in <-chan int64) (sum int64) {
	for v := range in {
		sum += v
	}
	return sum
}

func pipeline(n int64) int64 {
	first := make(chan int64, 64)
	go func() { count(first, n); close(first) }()
	last := first
	for range 8 {
		next := make(chan int64, 64)
		go relay(last, next)
		last = next
	}
	return drain(last)
}

func manyToMany(n int64) (total int64) {
	work, sums := make(chan int64, 128), make(chan int64)
	var producers sync.WaitGroup
	for range 4 {
		go func() { sums <- drain(work) }()
		producers.Go(func() { count(work, n) })
	}
	producers.Wait()
	close(work)
	for range 4 {
		total += <-sums
	}
	return total
}

func selectFanIn(n int64) (sum int64) {
	var in [4]chan int64
	for i := range in {
		in[i] = make(chan int64)
		go count(in[i], n)
	}
	for range 4 * n {
		select {
		case v := <-in[0]:
			sum += v
		case v := <-in[1]:
			sum += v
		case v := <-in[2]:
			sum += v
		case v := <-in[3]:
			sum += v
		}
	}
	return sum
}

func sieve(n int64) (prime int64) {
	first := make(chan int64)
	go func() {
		for i := int64(2); ; i++ {
			first <- i
		}
	}()
	last := first
	for range n {
		prime = <-last
		next := make(chan int64)
		go func(in <-chan int64, out chan<- int64, p int64) {
			for v := range in {
				if v%p != 0 {
					out <- v
				}
			}
		}(last, next, prime)
		last = next
	}
	return prime
}

func spawnNode(parent chan<- int64, first, size int64) {
	if size == 1 {
		parent <- first
		return
	}
	children := make(chan int64, 10)
	for i := range int64(10) {
		go spawnNode(children, first+i*(size/10), size/10)
	}
	var sum int64
	for range 10 {
		sum += <-children
	}
	parent <- sum
}

func spawnTree(n int64) int64 {
	root := make(chan int64, 10)
	go spawnNode(root, 0, n)
	return <-root
}

// Every link reports in before the value starts, so all n are alive at once.
func daisyChain(n int64) int64 {
	first, started := make(chan int64), make(chan struct{})
	last := first
	for range n {
		next := make(chan int64)
		go func(in <-chan int64, out chan<- int64) {
			started <- struct{}{}
			out <- 1 + <-in
		}(last, next)
		<-started
		last = next
	}
	first <- 1
	return <-last
}

func main() {
	workloads := map[string]func(int64) int64{
		"ping_pong": pingPong, "pipeline": pipeline, "many_to_many": manyToMany,
		"select_fan_in": selectFanIn, "sieve": sieve, "spawn_tree": spawnTree, "daisy_chain": daisyChain,
		"independent_pairs": independentPairs,
	}
	if len(os.Args) == 3 {
		n, err := strconv.ParseInt(os.Args[2], 10, 64)
		if run := workloads[os.Args[1]]; run != nil && err == nil {
			fmt.Println("result =", run(n))
			return
		}
	}
	fmt.Fprintln(os.Stderr, "usage: channels WORKLOAD N")
	os.Exit(2)
}
