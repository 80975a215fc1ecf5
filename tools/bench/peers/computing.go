// The Go side of the workloads whose blocks compute. It is used as channels.go is.
package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"sync"
)

func count(out chan<- int64, n int64) {
	for i := range n {
		out <- i
	}
}

func drain(in <-chan int64) (sum int64) {
	for v := range in {
		sum += v
	}
	return sum
}

func gather(sums <-chan int64, parts int) (total int64) {
	for range parts {
		total += <-sums
	}
	return total
}

func busyStages(n int64) int64 {
	first := make(chan int64, 64)
	go func() { count(first, n); close(first) }()
	last := first
	for range 4 {
		in, out := last, make(chan int64, 64)
		go func() {
			for v := range in {
				for i := range int64(100) {
					v = (v*48271 + i) % 2147483647
				}
				out <- v
			}
			close(out)
		}()
		last = out
	}
	return drain(last)
}

func smallVectors(n int64) (total int64) {
	first := make(chan []float32, 16)
	go func() {
		for i := range n {
			x := make([]float32, 16)
			for j := range x {
				x[j] = float32(i % 8)
			}
			first <- x
		}
		close(first)
	}()
	last := first
	for range 4 {
		in, out := last, make(chan []float32, 16)
		go func() {
			for x := range in {
				for j := range x {
					x[j] = min(x[j]*2+1, 100)
				}
				out <- x
			}
			close(out)
		}()
		last = out
	}
	for x := range last {
		top := x[0]
		for _, v := range x {
			top = max(top, v)
		}
		total += int64(top)
	}
	return total
}

func pendulums(n int64) int64 {
	sides := make(chan int64, 16)
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			angle, speed := float64(i)*0.125+0.25, 0.0
			for range n / 100 {
				for range 100 {
					speed = max(min(speed-math.Sin(angle)*0.015625, 8), -8)
					angle += speed * 0.015625
				}
				if angle > 0 {
					sides <- 1
				} else {
					sides <- 0
				}
			}
		})
	}
	go func() { all.Wait(); close(sides) }()
	return drain(sides)
}

// Adds up what four goroutines compute, each from its own number.
func inFour(work func(number, n int64) int64) func(int64) int64 {
	return func(n int64) int64 {
		sums := make(chan int64)
		for number := range int64(4) {
			go func() { sums <- work(number, n) }()
		}
		return gather(sums, 4)
	}
}

func histogram(number, n int64) int64 {
	v, bins := number+1, make([]int64, 256)
	for range n {
		v = v * 48271 % 2147483647
		bins[v%256]++
	}
	return slices.Max(bins)
}

func collatzSteps(v int64) (steps int64) {
	for ; v != 1; steps++ {
		if v%2 == 0 {
			v /= 2
		} else {
			v = v*3 + 1
		}
	}
	return steps
}

func collatz(number, n int64) (total int64) {
	for i := range n {
		total += collatzSteps(i*4 + number + 1)
	}
	return total
}

func mandelbrot(number, n int64) (total int64) {
	cy := float32(number) * 0.25
	for i := range n {
		cx := float32(i)/float32(n)*3 - 2
		x, y := cx, cy
		for range 100 {
			xx, yy := x*x, y*y
			if xx+yy > 4 {
				break
			}
			y *= x
			x, y = xx-yy+cx, y+y+cy
			total++
		}
	}
	return total
}

func gridPaths(number, n int64) (sum int64) {
	costs := make([][]int64, 201)
	for i := range costs {
		costs[i] = make([]int64, 201)
	}
	v := number + 1
	for range n {
		for up := range 200 {
			for back := range 200 {
				v = v * 48271 % 2147483647
				costs[up+1][back+1] = min(costs[up][back+1], costs[up+1][back]) + v%10
			}
		}
	}
	for _, cost := range costs[200] {
		sum += cost
	}
	return sum
}

func orbit(number, n int64) int64 {
	offset := float64(number) + 1
	position, speed := []float64{offset, offset, offset}, []float64{0.25, 0, 0}
	for range n {
		square := 0.0
		for _, x := range position {
			square += x * x
		}
		pull := 0.001 / (square * math.Sqrt(square))
		for axis := range position {
			speed[axis] -= position[axis] * pull
			position[axis] += speed[axis] * 0.001
		}
	}
	return int64(position[0] * 1000)
}

func main() {
	workloads := map[string]func(int64) int64{
		"busy_stages":   busyStages,
		"small_vectors": smallVectors,
		"pendulums":     pendulums,
		"histograms":    inFour(histogram),
		"collatz":       inFour(collatz),
		"mandelbrot":    inFour(mandelbrot),
		"grid_paths":    inFour(gridPaths),
		"orbits":        inFour(orbit),
	}
	if len(os.Args) == 3 {
		n, err := strconv.ParseInt(os.Args[2], 10, 64)
		if run := workloads[os.Args[1]]; run != nil && err == nil {
			fmt.Println("result =", run(n))
			return
		}
	}
	fmt.Fprintln(os.Stderr, "usage: computing WORKLOAD N")
	os.Exit(2)
}
