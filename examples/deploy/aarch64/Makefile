ONNXC = onnxc
MODEL = ../../digits/digits.onnx
BUILD = build
TOOLS = aarch64-linux-gnu-

run:
	$(ONNXC) compile $(MODEL) --emit c -o $(BUILD)/digits --target aarch64 --dim batch=1
	$(MAKE) -C $(BUILD)/digits libdigits.a CC=$(TOOLS)gcc AR=$(TOOLS)ar WEIGHTS=external
	$(TOOLS)gcc -O2 -static -I$(BUILD)/digits main.c $(BUILD)/digits/libdigits.a -lm \
	    -o $(BUILD)/read_digit
	qemu-aarch64 $(BUILD)/read_digit $(BUILD)/digits/digits.weights
