// Package workload gives the benchmarks their inputs, and the handler that they wrap.
package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
)

// KeyPath selects an order's key.
const KeyPath = "[userId, orderId]"

// Order is the event.
type Order struct {
	UserID    string  `json:"userId"`
	CreatedAt string  `json:"createdAt"`
	Currency  string  `json:"currency"`
	Itemized  bool    `json:"itemized"`
	Shipping  Address `json:"shipping"`
	Items     []Item  `json:"items"`
	Coupon    *string `json:"coupon"`
	OrderID   string  `json:"orderId"`
}

// Address is where an order goes.
type Address struct {
	Name     string `json:"name"`
	Street   string `json:"street"`
	City     string `json:"city"`
	Postcode string `json:"postcode"`
}

// Item is a line of an order.
type Item struct {
	SKU       string   `json:"sku"`
	Name      string   `json:"name"`
	Quantity  int64    `json:"quantity"`
	UnitPrice int64    `json:"unitPrice"`
	Weight    float64  `json:"weight"`
	GiftWrap  bool     `json:"giftWrap"`
	Tags      []string `json:"tags"`
	Warehouse struct {
		ID  int    `json:"id"`
		Bin string `json:"bin"`
	} `json:"warehouse"`
}

// Receipt is the result: about 200 bytes, and an itemized order's lines.
type Receipt struct {
	OrderID  string  `json:"orderId"`
	Status   string  `json:"status"`
	Total    int64   `json:"total"`
	Currency string  `json:"currency"`
	Shipping Address `json:"shipping"`
	Items    []Item  `json:"items,omitempty"`
}

// Confirm is the handler. It reads every line and has no effect.
func Confirm(_ context.Context, order Order) (Receipt, error) {
	receipt := Receipt{OrderID: order.OrderID, Status: "confirmed", Currency: order.Currency, Shipping: order.Shipping}
	for _, item := range order.Items {
		receipt.Total += item.Quantity * item.UnitPrice
	}
	if order.Itemized {
		receipt.Items = order.Items
	}
	return receipt, nil
}

// NewOrder returns an order whose JSON is within a line of the size. The seed
// decides its ID and contents.
func NewOrder(size int, seed uint64) Order {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	order := Order{
		UserID: fmt.Sprintf("u-%05d", random.IntN(1e5)), CreatedAt: "2026-03-14T09:26:53Z", Currency: "EUR",
		Shipping: Address{Name: "A. Customer", Street: "12 Example Road", City: "Dublin", Postcode: "D02 X285"},
		OrderID:  fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()),
		Items:    []Item{},
	}
	for length := len(JSON(order)); ; {
		item := Item{
			SKU: fmt.Sprintf("SKU-%06d", random.IntN(1e6)),
			Name: pick("Large", "Small", "Recycled", "Stainless", "Dotted", "Wireless", "Organic", `27"`) + " " +
				pick("espresso cup", "café crème pods", "monitor arm", "USB-C cable", "notebook", "desk lamp", "bath towel", "water bottle") +
				pick("", ", black", ", white", ", sage green", " (2 m)", ", pack of 40"),
			Quantity: 1 + random.Int64N(9), UnitPrice: 99 + random.Int64N(30000), Weight: float64(random.IntN(5000)) / 1000,
			GiftWrap: random.IntN(4) == 0, Tags: []string{pick("sale", "new", "bundle"), pick("eu", "uk", "us")},
		}
		item.Warehouse.ID, item.Warehouse.Bin = random.IntN(90), fmt.Sprint("B", random.IntN(999))
		if length += len(JSON(item)) + len(","); length > size {
			return order
		}
		order.Items = append(order.Items, item)
	}
}

// JSON encodes a value that is known to have a JSON form.
func JSON[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
