// Counts the words of standard input, and prints a line of "COUNT WORD" for each.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
)

func main() {
	counts := map[string]int{}
	words := bufio.NewScanner(bufio.NewReaderSize(os.Stdin, 1<<16))
	words.Split(bufio.ScanWords)
	for words.Scan() {
		counts[words.Text()]++
	}
	if err := words.Err(); err != nil {
		log.Fatal(err)
	}
	out := bufio.NewWriter(os.Stdout)
	for word, count := range counts {
		fmt.Fprintln(out, count, word)
	}
	if err := out.Flush(); err != nil {
		log.Fatal(err)
	}
}
