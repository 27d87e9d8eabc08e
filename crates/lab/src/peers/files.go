// Copies the file that it is given into the working folder, as files of 1 MiB.
// Go makes its own system calls, so no preloaded library sees these writes.
package main

import (
	"io"
	"log"
	"os"
	"strconv"
)

func main() {
	source, err := os.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	block := make([]byte, 1<<20)
	for number := 0; ; number++ {
		length, err := io.ReadFull(source, block)
		if err == io.EOF {
			return
		}
		if err != nil && err != io.ErrUnexpectedEOF {
			log.Fatal(err)
		}
		if err := os.WriteFile(strconv.Itoa(number), block[:length], 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
