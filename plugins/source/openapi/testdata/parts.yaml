Binding: {type: string, enum: [hard, soft], nullable: true}
