ONNXC = onnxc
MODEL = ../../digits/digits.onnx
BUILD = build

run:
	$(ONNXC) compile $(MODEL) --emit c -o $(BUILD)/single --target generic --dim batch=1
	$(ONNXC) compile $(MODEL) --emit c -o $(BUILD)/batched
	cmake -S . -B $(BUILD)/cmake -DBUNDLES=$(abspath $(BUILD))
	cmake --build $(BUILD)/cmake
	$(BUILD)/cmake/read_digits
