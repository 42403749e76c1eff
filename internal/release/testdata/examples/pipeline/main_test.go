package main

func Example() {
	main()
	// Output: the numbers up to 256000 add up to 32768128000
}
